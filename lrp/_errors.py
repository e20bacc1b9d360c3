"""The errors that the library raises on purpose."""


class Error(Exception):
    """A mistake in what was asked. The message names the cause and ends with the fix."""

    __module__ = "lrp"


class UnsupportedError(Error):
    """The model has steps that cannot be explained correctly. The message lists all of them."""

    __module__ = "lrp"
