"""The attributes of a store say how its maps were made. docs/format.md describes each of them."""

from typing import NotRequired, TypedDict

from lrp._base.nest import Nest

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


def rules_in(plan: RuleFile) -> list[dict[str, object]]:
    """Return a plan's rules without their steps' names, which Keras numbers anew when a model is built again."""
    return [{**entry, "step": None} for entry in plan["rules"]]
