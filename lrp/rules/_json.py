"""Rule files: built-in rules by step or kind, as JSON. The format is in docs/rules.md."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from lrp._base.errors import Error
from lrp._base.kinds import SELECTABLE, Kind
from lrp.rules._base import BUILT_IN, Rule, is_built_in

FORMAT = "lrp-rules"
VERSION = 2  # it adds rules to version 1, whose files mean what they always did


class StepName(str):
    """Selects exactly one step of a plan, whereas a plain string names a layer or is a glob."""


def to_json(rules: Mapping[str, Rule]) -> str:
    """The rule file of these rules, which are by step name."""
    entries = [json.dumps({"step": name, **_encode(rule)}) for name, rule in rules.items()]
    lines = ",".join(f"\n  {entry}" for entry in entries)
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "rules": [{lines}\n]}}\n'


def from_json(text: str | bytes) -> dict[str | Kind, Rule]:
    """The rules in a rule file, such as `plan.to_json()` writes, as a dict that `rules=` takes."""
    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, TypeError, RecursionError) as error:
        raise Error(f"The rules are not valid JSON ({error}). Pass the text that plan.to_json() returns.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT or not isinstance(data.get("rules"), list):
        raise Error(f'This is not a rule file. Write it as {{"format": "{FORMAT}", "version": 2, "rules": [...]}}.')
    if data.get("version") not in range(1, VERSION + 1):
        raise Error(
            f"The rule file has version {data.get('version')!r}, and this release reads up to {VERSION}. "
            "Correct the version, or upgrade lrp."
        )
    rules: dict[str | Kind, Rule] = {}
    for entry in data["rules"]:
        selector, options = _selector(entry)
        if selector in rules:
            raise Error(f"The rule file names {selector!r} twice. Keep one of the entries.")
        rules[selector] = _decode(options)
    return rules


def _selector(entry: dict[str, Any]) -> tuple[str | Kind, dict[str, object]]:
    keys = [key for key in ("step", "layer", "kind") if isinstance(entry, dict) and key in entry]
    if len(keys) != 1 or not isinstance(entry[keys[0]], str):
        raise Error(f'The entry {entry!r} does not say where it applies. Give it one of "step", "layer" or "kind".')
    options = dict(entry)
    name = options.pop(keys[0])
    if keys[0] != "kind":
        return StepName(name) if keys[0] == "step" else name, options
    known = [kind.name for kind in SELECTABLE]
    if name not in known:
        raise Error(f"The rule file names the kind {name!r}. Use one of {', '.join(known)}.")
    return Kind[name], options


def _encode(rule: Rule) -> dict[str, object]:
    name = type(rule).__name__
    if not is_built_in(rule):
        raise Error(f"{name} is not a built-in rule, so it cannot be written as JSON. Pass it in Python instead.")
    options = {field.name: getattr(rule, field.name) for field in fields(rule)}
    if "rule" in options:
        options = {"inner": _encode(options.pop("rule")), **options}
    return {"rule": name, **options}


def _decode(entry: object) -> Rule:
    options = dict(entry) if isinstance(entry, dict) else {}
    name = options.pop("rule", None)
    if not isinstance(name, str) or name not in BUILT_IN:
        raise Error(f'The entry {entry!r} names no known rule. Set "rule" to one of {", ".join(BUILT_IN)}.')
    known = ["inner" if field.name == "rule" else field.name for field in fields(BUILT_IN[name])]
    if unknown := [option for option in options if option not in known]:
        raise Error(f"{name} has no option {unknown[0]!r}. Its options are {known}; use only those.")
    if "inner" in options:
        options["rule"] = _decode(options.pop("inner"))
    return BUILT_IN[name](**options)
