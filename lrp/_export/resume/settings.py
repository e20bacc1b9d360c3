"""Refuse to go on with a store that was made with other settings."""

from collections.abc import Iterator

from lrp._base.errors import Error
from lrp._io.store.attributes import Attributes, plan_of, rules_in, variable_names
from lrp._io.store.location import Location

_REFERENCES = ("baseline", "background")


def check_same_settings(location: Location, was: Attributes, now: Attributes) -> None:
    """Refuse to go on with the export that `was` describes by one that `now` does."""
    for what, before, after in _settings(was, now):
        if before != after:
            is_short = len(f"{before}{after}") < 100
            raise refusal(location, f"{what} ({before}, and now {after})" if is_short else what)


def is_objective_in_doubt(was: Attributes, now: Attributes) -> bool:
    """Tell whether the hashes of two objectives say nothing, so that only their maps can show that they are equal."""
    if "objective" not in was or "objective" not in now:
        return False
    before = was["objective"]
    after = now["objective"]
    is_traced_alike = before["traced_with"] == after["traced_with"] and was["versions"]["lrp"] == now["versions"]["lrp"]
    return not (is_traced_alike and before["code_sha256"] and after["code_sha256"])


def refusal(location: Location, difference: str) -> Error:
    return Error(
        f"{location} was made with {difference}, so it is left as it is. "
        "Choose another --out, or replace it with --overwrite (overwrite=True in Python)."
    )


def _settings(was: Attributes, now: Attributes) -> Iterator[tuple[str, object, object]]:
    """Yield the words for a difference in each setting, and its two values. Causes come before what follows them."""
    yield "another format", was["format"], now["format"]
    yield "another model", _model(was), _model(now)
    yield "another target", _listed(was["explained"], *_REFERENCES), _listed(now["explained"], *_REFERENCES)
    if "objective" in was and "objective" in now:
        before = was["objective"]
        after = now["objective"]
        yield "another target (with other values for its samples)", before["arrays_sha256"], after["arrays_sha256"]
        if not is_objective_in_doubt(was, now):
            yield (
                f"another target ({before['name']}, which computed something else)",
                before["code_sha256"],
                after["code_sha256"],
            )
    if was.get("head") and now.get("head"):
        yield "another head", was["head"], now["head"]
    yield "other references", _references(was), _references(now)
    yield "other rules", rules_in(plan_of(was)), rules_in(plan_of(now))
    if _features(was) and _features(now):
        yield "other columns", _features(was), _features(now)
    if variable_names(was) and variable_names(now):
        yield "other names of variables", variable_names(was), variable_names(now)
    yield "another --kind", was.get("kind"), now.get("kind")
    if _resize(was) and _resize(now):  # an export may gain its first image later
        yield "another --resize", _resize(was), _resize(now)
    ignored = _preprocessing_to_ignore(was, now)
    yield "other preprocessing", _listed(was["preprocessing"], *ignored), _listed(now["preprocessing"], *ignored)
    yield "other layers", sorted(was.get("layers", ())), sorted(now.get("layers", ()))
    yield "another choice of storing labels", "label" in _arrays(was), "label" in _arrays(now)
    yield "other arrays", _arrays(was), _arrays(now)
    yield "another choice of keeping the inputs", was["keeps_inputs"], now["keeps_inputs"]


def _model(attributes: Attributes) -> list[object]:
    return [attributes["model"]["weights_sha256"], attributes["input_names"]]


def _references(attributes: Attributes) -> str:
    return _listed({name: attributes["explained"].get(name) for name in _REFERENCES}) or "none"


def _features(attributes: Attributes) -> list[str]:
    return [name.casefold() for name in attributes.get("features") or ()]


def _arrays(attributes: Attributes) -> list[str]:
    """List the extra arrays, but for the tokens' names. A store from before there were any goes on without them."""
    return sorted(set(attributes.get("extra_arrays", ())) - {"target_name"})


def _resize(attributes: Attributes) -> object:
    """Return how images were brought to size, or None if none were. Release 0.1.0 did not name its default."""
    preprocessing = attributes["preprocessing"]
    if preprocessing.get("resize"):
        return preprocessing["resize"]
    # That release noted only in these words that there were images.
    is_first_release = attributes["versions"]["lrp"] == "0.1.0"
    return "antialias" if is_first_release and "images are first" in str(preprocessing["meaning"]) else None


def _preprocessing_to_ignore(was: Attributes, now: Attributes) -> list[str]:
    ignored = ["meaning", "resize"]
    # Settling an ambiguous table is a repair, as long as the samples that are done read as before.
    ignored += [name for name in ("decimal", "header") if was["preprocessing"][name] is None]
    if not (was["preprocessing"].get("sampling_rate") and now["preprocessing"].get("sampling_rate")):
        ignored.append("sampling_rate")  # an export may gain its first sound later
    return ignored


def _listed(settings: dict[str, object], *ignored: str) -> str:
    """Write the settings that are given as one line, which is both compared and shown."""
    given = {key: value for key, value in settings.items() if value is not None and key not in ignored}
    return ", ".join(f"{key} {value}" for key, value in given.items()).removeprefix("name ")
