"""Only this module hands a whole URL to fsspec. None of fsspec's exceptions gets out, since they quote the URL."""

import errno
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lrp._base.errors import Error
from lrp._base.urls import SafeUrl

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Options = Mapping[str, Any] | None  # fsspec's `storage_options`
FileInfo = Mapping[str, Any]  # what a file system tells about a file, such as its size

_REASON_LENGTH = 600


class UnreachableError(Error):
    """A request failed, which says nothing about the file. So it stops an export, and fails no sample."""

    reason = ""  # in the driver's words


class DeniedError(UnreachableError):
    """The credentials do not allow a request."""


class Driver:
    """A Driver is a URL's file system. Options under a protocol's name are for that protocol alone."""

    root: str  # the URL's path in the file system, which may hold its secrets

    def __init__(self, url: SafeUrl, options: Options) -> None:
        if not isinstance(options, Mapping | None):
            raise Error('The storage options are no dict. Give one, such as {"anon": true}.')
        self._url = url
        try:
            self._files, self.root = _file_system(url.whole, options)
            return
        except Exception as error:
            reason = self._reason(error)
        raise Error(
            f"{url} cannot be opened ({reason}). Check the storage options, and install fsspec with its "
            "driver for this URL, such as s3fs or gcsfs."
        )

    @property
    def is_object_store(self) -> bool:
        return bool(self._files.async_impl)

    def request(self, method: str, *arguments: object, **options: object) -> Any:
        """Call a method of the file system.

        A failure is raised after the `except` block has ended. Even with `from None`, the driver's exception would
        stay attached to ours.
        """
        failure: Exception
        try:
            return getattr(self._files, method)(*arguments, **options)
        except (FileNotFoundError, NotADirectoryError) as error:
            failure = FileNotFoundError(errno.ENOENT, self._reason(error), str(self._url))
        except Exception as error:
            failure = self._unreachable(error)
        raise failure

    def _unreachable(self, error: Exception) -> UnreachableError:
        kind = DeniedError if isinstance(error, PermissionError) else UnreachableError
        reason = self._reason(error)
        failure = kind(
            f"A request to {self._url} failed ({reason}). "
            "Check the connection, the credentials and the storage options, and try again."
        )
        failure.reason = reason
        return failure

    def _reason(self, error: Exception) -> str:
        words = " ".join(self._url.censor(str(error)).split())
        return f"{type(error).__name__}: {words[:_REASON_LENGTH]}"


def _file_system(url: str, options: Options) -> tuple["AbstractFileSystem", str]:
    import fsspec

    options = options or {}
    protocols = [link.partition("://")[0] for link in url.split("::")]
    known = fsspec.available_protocols()
    given = {name: value for name, value in options.items() if name not in known}
    given |= {name: dict(options.get(name, {})) for name in protocols}
    kind = fsspec.get_filesystem_class(protocols[0])
    ours: dict[str, object] = {}
    if kind.async_impl:  # A listing that was cached would hide what another process has written since.
        ours["use_listings_cache"] = False
    if "s3" in kind.protocol:  # Otherwise each read first asks for the size.
        ours["max_concurrency"] = 1
    defaults = {name: value for name, value in ours.items() if name not in given[protocols[0]]}
    return fsspec.url_to_fs(url, **(defaults | given))
