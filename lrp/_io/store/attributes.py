"""What a store says about how its maps were made, as docs/format.md describes it."""

from typing import NotRequired, TypedDict

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.store.location import Location

FORMAT_VERSION = 1

_REFERENCES = ("baseline", "background")


class RuleFile(TypedDict):
    format: str
    version: int
    rules: list[dict[str, object]]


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
    preprocessing: dict[str, object]
    versions: dict[str, str]


def plan_of(attributes: Attributes) -> RuleFile:
    """The rules of the maps. Those against references have none, where release 0.1.0 noted the z-rule at every step."""
    if "base" in attributes.get("extra_arrays", ()):
        return {**attributes["plan"], "rules": []}
    return attributes["plan"]


def rules_in(plan: RuleFile) -> list[dict[str, object]]:
    """For comparing plans. Names that Keras numbers itself differ when the same model is built again."""
    return [{**entry, "step": None} for entry in plan["rules"]]


def check_same_settings(location: Location, *both: Attributes) -> None:
    """Refuse to go on with the export that has the first attributes by one that has the second."""
    # Settling an ambiguous table is a repair, as long as the samples that are done read as before.
    settled = [name for name in ("decimal", "header") if both[0]["preprocessing"][name] is None]
    heads = [each.get("head") for each in both]
    features = [list(map(str.casefold, each.get("features") or ())) for each in both]
    # An export may gain its first image or its first sound later.
    resizes = [_resize(each) for each in both]
    settled += ["sampling_rate"] * (not all(each["preprocessing"].get("sampling_rate") for each in both))
    settings: dict[str, list[object]] = {
        "another format": [each["format"] for each in both],
        "another model": [[each["model"]["weights_sha256"], each["input_names"]] for each in both],
        "another head": [head if all(heads) else None for head in heads],
        "other references": [_given({key: each["explained"].get(key) for key in _REFERENCES}) for each in both],
        "other rules": [rules_in(plan_of(each)) for each in both],
        "another target": [_given(each["explained"], *_REFERENCES) for each in both],
        "other columns": [names if all(features) else None for names in features],
        "another --resize": [resize if all(resizes) else None for resize in resizes],
        "other preprocessing": [_given(each["preprocessing"], "meaning", "resize", *settled) for each in both],
        "other layers": [sorted(each.get("layers", ())) for each in both],
        "another choice of storing labels": ["label" in each.get("extra_arrays", ()) for each in both],
        "other arrays": [sorted(each.get("extra_arrays", ())) for each in both],
        "another choice of keeping the inputs": [each["keeps_inputs"] for each in both],
    }
    for what, (was, now) in settings.items():
        if was != now:
            raise refusal(location, f"{what} ({was}, and now {now})" if len(f"{was}{now}") < 100 else what)


def refusal(location: Location, difference: str) -> Error:
    return Error(
        f"{location} was made with {difference}, so it is left as it is. "
        "Choose another --out, or replace it with --overwrite (overwrite=True in Python)."
    )


def _resize(attributes: Attributes) -> object:
    """How images were brought to size; None if none were. Release 0.1.0 did not name its default."""
    preprocessing = attributes["preprocessing"]
    if preprocessing.get("resize"):
        return preprocessing["resize"]
    has_images = "images are first" in str(preprocessing["meaning"])
    return "antialias" if has_images and attributes["versions"]["lrp"] == "0.1.0" else None


def _given(settings: dict[str, object], *ignored: str) -> str:
    given = {key: value for key, value in settings.items() if value is not None and key not in ignored}
    return ", ".join(f"{key} {value}" for key, value in given.items()).removeprefix("name ")
