"""The attributes of a store say how its maps were made. docs/format.md describes each of them."""

from typing import NotRequired, TypedDict

from lrp._base.nest import Nest
from lrp._results import Layout

FORMAT_VERSION = 1


class RuleFile(TypedDict):
    format: str
    version: int
    rules: list[dict[str, object]]


class ObjectiveRecord(TypedDict):
    """An ObjectiveRecord tells a target that is no class, such as a user's function, from all others."""

    name: str
    code_sha256: str | None
    traced_with: str
    arrays_sha256: str | None


class LayoutRecord(TypedDict):
    """A LayoutRecord is an input's `Layout` as JSON."""

    kind: str
    axes: list[str]
    name: str
    feature_names: list[str] | None
    is_guessed: bool


class Attributes(TypedDict):
    library: str
    format_version: int
    edition: NotRequired[str]
    format: str
    samples: int | None
    input_names: list[str]
    structure: Nest
    keeps_inputs: bool
    model: dict[str, str]
    plan: RuleFile
    head: NotRequired[str | None]
    features: NotRequired[list[str] | None]
    layouts: NotRequired[dict[str, LayoutRecord]]
    kind: NotRequired[str | None]
    output_name: NotRequired[str]
    extra_arrays: NotRequired[list[str]]
    layers: NotRequired[list[str]]
    class_names: NotRequired[list[str] | None]
    classes: NotRequired[int | None]
    explained: dict[str, object]
    objective: NotRequired[ObjectiveRecord]
    preprocessing: dict[str, object]
    versions: dict[str, str]


def plan_of(attributes: Attributes) -> RuleFile:
    """Return the rules of the maps. Those against references have none, though release 0.1.0 noted the z-rule."""
    if "base" in attributes.get("extra_arrays", ()):
        return {**attributes["plan"], "rules": []}
    return attributes["plan"]


def record_of(layout: Layout) -> LayoutRecord:
    names = None if layout.feature_names is None else list(layout.feature_names)
    return LayoutRecord(
        kind=layout.kind, axes=list(layout.axes), name=layout.name, feature_names=names, is_guessed=layout.is_guessed
    )


def stored_layouts(attributes: Attributes) -> dict[str, Layout]:
    """Return the layout of each input. A store of release 0.1.0 has none."""
    layouts = {}
    for name, record in attributes.get("layouts", {}).items():
        names = None if record["feature_names"] is None else tuple(record["feature_names"])
        layouts[name] = Layout(record["kind"], tuple(record["axes"]), record["name"], names, record["is_guessed"])
    return layouts


def variable_names(attributes: Attributes) -> dict[str, list[str]]:
    """Return the names in the layout of each input that has any, in lower case, as files' headers are compared."""
    names = {key: layout["feature_names"] for key, layout in attributes.get("layouts", {}).items()}
    return {key: [name.casefold() for name in own] for key, own in names.items() if own}


def rules_in(plan: RuleFile) -> list[dict[str, object]]:
    """Return a plan's rules without their steps' names, which Keras numbers anew when a model is built again."""
    return [{**entry, "step": None} for entry in plan["rules"]]
