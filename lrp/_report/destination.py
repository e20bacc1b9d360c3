"""Write the report's file, so that it is whole or absent, and replaces nothing but an earlier report."""

import os
from pathlib import Path

from lrp._base.errors import Error, UnfinishedError
from lrp._base.urls import was_url, without_secrets
from lrp._io.store.groups import is_export
from lrp._io.store.location import location_of

_REPORT_MARK = b'<meta name="generator" content="lrp report">'  # near the start of every report


def checked_destination(out: object) -> Path:
    """Return the path of the report, after checking that it can and may be written there."""
    if not isinstance(out, str | os.PathLike) or was_url(out) or Path(out).suffix.lower() not in (".html", ".htm"):
        raise Error(f"The report cannot go to '{without_secrets(out)}'. Give a local file's name that ends in .html.")
    path = Path(out).expanduser()
    try:
        real_path = path.resolve()
        is_taken = real_path.exists() and not _is_replaceable(real_path)
    except (OSError, RuntimeError) as error:  # the second is for a loop of links
        raise Error(f"{path} cannot be written ({error}). Choose another name or place.") from error
    if is_taken:
        raise Error(f"{path} exists and is not a report, so it is left as it is. Choose another name.")
    folder = next(parent for parent in real_path.parents if parent.exists())  # the others will be made
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise Error(f"{path} cannot be written, since {folder} is not a writable folder. Choose another place.")
    if is_export(location_of(folder)):
        raise Error(f"{path} would lie inside an export, whose folder is its own. Put the report beside it.")
    return path


def write_page(path: Path, page: str) -> None:
    real_path = checked_destination(path).resolve()  # once more, since time has passed
    try:
        location_of(real_path.parent).write(real_path.name, page.encode(errors="backslashreplace"))
    except UnfinishedError as error:
        raise Error(f"Writing {path} failed: {error.__cause__}. Put that right and run it again.") from error


def _is_replaceable(path: Path) -> bool:
    """Tell whether the path is an empty file or an earlier report."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(512)
    return not start or _REPORT_MARK in start
