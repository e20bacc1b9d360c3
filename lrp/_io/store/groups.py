"""Find the Zarr group of an export, and read and write its attributes.

The group's home is the export's location itself, or a hidden folder in it where each map is a file.
"""

import json
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from lrp._base.errors import Error
from lrp._io.marks import OUTPUT_MARK
from lrp._io.store.attributes import FORMAT_VERSION, Attributes
from lrp._io.store.chunks import CHUNK
from lrp._io.store.layout import JOURNAL, METADATA, STAGE, array_paths
from lrp._io.store.location import Location


class FoundExport(NamedTuple):
    """A FoundExport is the group of an export that lies at a location, with its attributes."""

    home: Location
    attributes: Attributes


def locate(location: Location) -> FoundExport | None:
    """Return the export at this location, or None if there is none, or it never got started."""
    if _is_being_rewritten(location):
        raise Error(f"An export is rearranging {location}, or was stopped at it. Wait for it, or run it again.")
    for found in exports_at(location):
        version = found.attributes.get("format_version")
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise Error(
                f"{location} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade lrp."
            )
        if _has_started(found):
            return found
    return None


def exports_at(location: Location) -> Iterator[FoundExport]:
    """Yield the groups here that an export made. There are two only if a change of format was cut short."""
    for home in (location, location / OUTPUT_MARK):
        attributes = _attributes_in(home)
        if attributes is not None:
            yield FoundExport(home, attributes)


def is_export(location: Location) -> bool:
    return any(exports_at(location))


def has_edition(location: Location, home: Location, edition: str | None) -> bool:
    """Tell whether the location has this edition of an export, and no other is being moved in."""
    if _is_being_rewritten(location):
        return False
    attributes = _attributes_in(home)
    return attributes is not None and attributes.get("edition") == edition


def new_edition(attributes: Attributes) -> Attributes:
    return {**attributes, "edition": uuid.uuid4().hex}


def write_attributes(home: Location, attributes: Attributes) -> None:
    root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    home.write(METADATA, json.dumps(root, indent=2).encode())


def _attributes_in(home: Location) -> Attributes | None:
    try:
        attributes = json.loads(home.read(METADATA) or "{}")["attributes"]
        return attributes if attributes["library"] == "lrp" else None
    except (ValueError, KeyError, TypeError):
        return None


def _has_started(found: FoundExport) -> bool:
    """Tell whether the last array has been made, or, in case that one is lost, whether any result has been written."""
    if found.home.read(f"done/{METADATA}") is not None:
        return True
    results = (path for path in array_paths(found.attributes) if path != "source")
    return any(CHUNK.fullmatch(name) for path in results for name in (found.home / path).entries())


def _is_being_rewritten(location: Location) -> bool:
    return (location / STAGE).read(JOURNAL) is not None
