"""URLs without their secrets.

Any user information and any part of a query may be a secret, so all of it is hidden. A URL is parsed where it enters
the library. From there on it is a `SafeUrl`, which can be printed and stored like any other string.
"""

from __future__ import annotations

import os
import re
from typing import Self
from urllib.parse import unquote

from lrp._base.errors import Error

HIDDEN = "***"

# `urlsplit` knows neither fsspec's chains nor globs, and takes a password with a slash in it for a path.
_SCHEME = r"\w\w://?"  # Two letters are no Windows drive, and pathlib leaves a URL only one slash.
_USER = re.compile(
    rf"""
    (?P<scheme>{_SCHEME})
    (?P<user>
        (?: [^/?\#@:\[]* : (?! : | \d* (?: [/?\#] | $) ) [^@]* )?  # A colon that starts no port starts a password.
        [^/?\#]*
    )@
    """,
    re.VERBOSE,
)
_WEB = re.compile(r"https?:/", re.IGNORECASE)


class SafeUrl(str):
    """A URL as it may be shown. Two of them are equal only if their hidden parts are equal too."""

    whole: str  # as it was given, which only the driver of its protocol may see

    @classmethod
    def showing(cls, text: str, whole: str) -> Self:
        url = cls(text)
        url.whole = whole
        return url

    @property
    def has_query(self) -> bool:
        return bool(_split(self.whole)[2])

    @property
    def without_query(self) -> str:
        return self.removesuffix(f"?{HIDDEN}")

    def joined(self, tail: str) -> SafeUrl:
        """Return this URL with more of a path at its end, such as a name from a listing."""
        whole = self.whole + tail
        if self.has_query:
            return SafeUrl.showing(self + tail, whole)
        if _WEB.search(whole) or re.search(r"\?.*=", tail):
            return parse_url(whole)
        return SafeUrl.showing(_without_users(whole), whole)  # The question mark in `why?.png` starts no query.

    def censor(self, message: str) -> str:
        """Return another library's message without the words that quote a hidden part of this URL, in any escape."""
        _, users, query = _split(self.whole)
        secrets = _pieces(" ".join([*users, query]))

        def censor_word(match: re.Match[str]) -> str:
            word = without_secrets(match[0])  # It may also be another URL, to which a server has redirected.
            pieces = _pieces(word)
            long_secrets = (secret for secret in secrets if len(secret) > 3)
            if secrets & pieces or any(secret in piece for secret in long_secrets for piece in pieces):
                return HIDDEN
            return word

        return re.sub(r"\S+", censor_word, message)

    def __eq__(self, other: object) -> bool:
        return self.whole == getattr(other, "whole", other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.whole)


def is_url(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and "://" in str(os.fspath(path))


def was_url(path: object) -> bool:
    """Tell whether this is a URL, or what is left of one that has been through `pathlib`."""
    if not isinstance(path, str | os.PathLike):
        return False
    shortened = re.match(r"[\w:]{2,}:(?=[/\\])", str(os.fspath(path)))
    return is_url(path) or (shortened is not None and not os.path.exists(shortened[0]))


def parse_url(url: str | os.PathLike) -> SafeUrl:
    text = os.fspath(url)
    if isinstance(text, SafeUrl):
        return text
    visible, _, query = _split(text)
    return SafeUrl.showing(f"{visible}?{HIDDEN}" if query else visible, text)


def without_secrets(path: object) -> str:
    """Return what a message may say of an argument that could be a URL. Anything else only becomes a string."""
    text = str(os.fspath(path) if isinstance(path, os.PathLike) else path)
    if isinstance(path, SafeUrl) or not re.search(_SCHEME, text):
        return text
    return str(parse_url(text))


def _split(url: str) -> tuple[str, list[str], str]:
    """Return the part that may be shown, the user information of each link in a chain, and the query."""
    users = [match["user"] for match in _USER.finditer(url)]
    rest = _without_users(url)
    query = re.search(r"[?#].*" if _WEB.search(rest) else r"\?.*", rest, re.DOTALL)
    if query is None:
        return rest, users, ""
    return rest[: query.start()], users, query[0]


def _without_users(url: str) -> str:
    return _USER.sub(rf"\g<scheme>{HIDDEN}@", url)


def _pieces(text: str) -> set[str]:
    """Return the runs of letters and digits, which are the same in every way of escaping a URL."""
    return set(re.findall(r"[^\W_]+", f"{text} {unquote(text)}".casefold()))


def check_local(path: str | os.PathLike) -> None:
    """Refuse a URL before anything can quote its password or its query."""
    if is_url(path) or (without_secrets(path) != os.fspath(path) and not os.path.exists(path)):
        raise Error(f"{without_secrets(path)} is a URL. Download the file, and give its local path.")
