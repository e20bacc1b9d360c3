"""Look for shortcuts with the model, and put each one that is proved into a sentence and a picture."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypedDict, cast

from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._report.findings import Findings
from lrp.concepts._shortcuts import ShortcutSearch, search
from lrp.concepts._shortcuts.finding import Shortcut, exhibits_of
from lrp.concepts._shortcuts.parts import Names
from lrp.plot._figure import Canvas
from lrp.plot._shortcut import draw_shortcut

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from lrp.concepts._views import ModelOrPath

_DOTS_PER_INCH = 160


class _PictureOptions(TypedDict, total=False):
    """_PictureOptions are the user's options for the report's pictures."""

    kind: str
    input: str | int
    channel_axis: int
    feature_names: Sequence[str]
    channel_names: Sequence[str]
    tokens: Callable[[int], str | bytes]
    mean: ArrayLike
    std: ArrayLike


@dataclass(frozen=True)
class ShownShortcut:
    """A ShownShortcut is a shortcut with its sentence, and its picture as a data URL."""

    shortcut: Shortcut
    sentence: str
    picture: str


@dataclass(frozen=True)
class ShortcutSection:
    """A ShortcutSection holds what the overview says about shortcuts.

    Attributes:
        search: what was tried. It is None if nothing was tested.
        refusal: why nothing could be tested although there was a model.
    """

    search: ShortcutSearch | None = None
    shown: list[ShownShortcut] = field(default_factory=list)
    refusal: str = ""

    @property
    def size_in_bytes(self) -> int:
        return sum(len(each.picture) for each in self.shown)


def shortcut_section(
    findings: Findings, model: ModelOrPath | None, class_names: dict[int, str], options: Mapping[str, object]
) -> ShortcutSection:
    """Run the experiments, if there is a model and the export is of classes."""
    if model is None or not findings.subject.is_class:
        return ShortcutSection()
    given = cast(_PictureOptions, options)
    # With `input`, these two are about that input alone, and all inputs are searched.
    kind = None if "input" in given else given.get("kind")
    channel_axis = None if "input" in given else given.get("channel_axis")
    try:
        found = search(findings.maps, model, kind=kind, channel_axis=channel_axis)
    except Error as error:  # the rest of the report is still worth having
        return ShortcutSection(refusal=str(error))
    return ShortcutSection(found, [_shown(each, _NamesOfAll(class_names), given) for each in found.shortcuts])


class _NamesOfAll(dict[int, str]):
    """_NamesOfAll also names a class that occurs nowhere in the export, as a changed sample's answer may."""

    def __missing__(self, index: int) -> str:
        return f"class {index}"


def _shown(shortcut: Shortcut, class_names: dict[int, str], options: _PictureOptions) -> ShownShortcut:
    names = Names(options.get("feature_names"), options.get("channel_names"), options.get("tokens"))
    exhibits = exhibits_of(shortcut, class_names, names)
    figure = draw_shortcut(exhibits, "", Canvas(use_pyplot=False), mean=options.get("mean"), std=options.get("std"))
    file = io.BytesIO()
    figure.savefig(file, format="webp", dpi=_DOTS_PER_INCH, pil_kwargs={"quality": 90})
    picture = f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
    sentence = shortcut.sentence(class_names, **vars(names))
    return ShownShortcut(shortcut, sentence, picture)
