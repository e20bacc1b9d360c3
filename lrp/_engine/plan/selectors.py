"""Give each step the rule of the selector that wins it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, TypeGuard

import keras

from lrp._base.errors import Error, explained
from lrp._base.kinds import HAS_KERNELS, WEIGHTED, Kind
from lrp._engine.graph.graph import Call
from lrp._engine.graph.primitives import LinearLayer
from lrp._engine.plan.outline import PlannedSteps
from lrp._engine.plan.plan import PlannedStep
from lrp._engine.steps.step import Step
from lrp.rules import ZB, FromLevel, FromZero, Rule, Secant, Start
from lrp.rules._base import kinds_of, layers_of, runs_no_users_code
from lrp.rules._json import StepName
from lrp.rules._start import START

Selector = str | Kind | type | Callable[[PlannedStep], bool]
RuleTable = Mapping[Any, Rule]  # by selector; a mapping's type of key is invariant

_UNCHANGED = "f(0) is not 0, so relevance that goes on unchanged may get the wrong sign (else select FromZero())"
_WITHOUT_RULE = {
    Kind.ACTIVATION: "hands relevance on unchanged",
    Kind.SCALE: "a constant factor hands relevance on unchanged",
    Kind.MOVE: "relevance follows the cells",
    Kind.EMBEDDING: "each id gets the sum over its vector",
    Kind.REGISTERED: "the function given to lrp.register",
}


@dataclass(frozen=True)
class Because:
    """A predicate that says in the plan why it is there."""

    predicate: Callable[[PlannedStep], bool]
    reason: str

    def __call__(self, step: PlannedStep) -> bool:
        return self.predicate(step)

    def __repr__(self) -> str:
        return f"<{self.reason}>"


def check_table(table: RuleTable) -> None:
    for selector, rule in table.items():
        if not isinstance(rule, Rule):
            fix = f"Write {rule.__name__}()." if isinstance(rule, type) else "Use one from lrp.rules."
            raise Error(f"The rule for {selector!r} is {rule!r}, which is not an instance of a rule. {fix}")
        if isinstance(rule, Start) and not (selector == START or _is_predicate(selector)):
            raise Error(f"{rule!r} applies to no step, and so not to {selector!r}. Pass it by itself: [rule, others].")
        if isinstance(selector, keras.Layer):
            raise Error(f"A layer itself is not a selector. Use its name, {selector.name!r}.")
        if not isinstance(selector, str | Kind) and not (_is_layer_class(selector) or _is_predicate(selector)):
            raise Error(
                f"{selector!r} is not a selector. Use a layer's name, a glob, a function of the step, a Keras layer "
                "class, or a kind such as lrp.CONV."
            )
        if isinstance(selector, Kind) and (Kind.DENSE if selector is Kind.FIRST else selector) not in kinds_of(rule):
            kinds = ", ".join(sorted(map(repr, kinds_of(rule))))
            raise Error(f"{type(rule).__name__} does not apply to {selector!r}. Select it for {kinds}.")


def identity(tables: Sequence[RuleTable]) -> object:
    """Equal for tables that are sure to do the same, unlike a user's function or rule, which may read anything."""
    entries = [[(type(selector), selector, rule) for selector, rule in table.items()] for table in tables]
    ours = (
        runs_no_users_code(rule) and (kind is Because or not _is_predicate(selector))
        for table in entries
        for kind, selector, rule in table
    )
    return entries if all(ours) else object()


def assign(rows: PlannedSteps, tables: Sequence[RuleTable], calls: Iterable[Call]) -> PlannedSteps:
    """The first table with a match wins, and within a table the most specific selector."""
    open_rows = {step: row for step, row in rows.items() if step.default() is not None or step.is_shifted}
    won: dict[Step, tuple[Rule, str]] = {}
    for table in tables:
        # In a whole plan's rules a name means its step, and not the kernels inside the layer of that name.
        is_plan = all(row.name in table for step, row in open_rows.items() if step.default() is not None)
        own = {row.name: step for step, row in open_rows.items() if is_plan and row.name in table}
        for selector in sorted((each for each in table if not isinstance(table[each], Start)), key=_rank):
            rule, named = table[selector], own.get(selector)
            for step in [named] if named and named.accepts(rule) else _select(selector, rule, open_rows, calls):
                won.setdefault(step, (rule, _reason(selector)))

    def ruled(step: Step, row: PlannedStep) -> PlannedStep:
        default = step.default()
        rule, reason = won.get(step) or (default, "the default of its kind" if default else _WITHOUT_RULE.get(row.kind))
        if explicit_bounds(rule) and not row.first:
            raise Error(
                f"ZB has bounds, which are in the units of the model's input, but step '{row.name}' does not read the "
                "input. Select it with lrp.FIRST, or use ZB() without bounds."
            )
        notes = (
            reason,
            step.role and step.role.reason,
            _UNCHANGED if step.is_shifted and not isinstance(rule, FromZero | Secant | FromLevel) else None,
            (folded := _folded(step)) and f"{folded.layer.name} is folded in",
        )
        return replace(row, rule=rule, reason="; ".join(note for note in notes if isinstance(note, str)))

    return {step: ruled(step, row) for step, row in rows.items()}


def has_start(tables: Sequence[RuleTable]) -> bool:
    return any(isinstance(rule, Start) for table in tables for rule in table.values())


def start_of(rows: PlannedSteps, tables: Sequence[RuleTable]) -> PlannedStep | None:
    """A row for the place where relevance starts, if a rule is selected for it. It has the last step's facts."""
    if not rows:
        return None
    row = replace(list(rows.values())[-1], name=START, kind=Kind.START)
    for table in tables:
        for selector in sorted((each for each in table if isinstance(table[each], Start)), key=_rank):
            if isinstance(selector, str) or selector(row):
                return replace(row, rule=table[selector], reason=_reason(selector))
    return None


def _folded(step: Step) -> Call | None:
    return step.node.op.folded if isinstance(step.node.op, LinearLayer) else None


def explicit_bounds(rule: Rule | None) -> ZB | None:
    return next((each for each in layers_of(rule) if isinstance(each, ZB) and each.low is not None), None)


def is_named(call: Call, name: str) -> bool:
    """A layer goes by its own name, by its path, or by any end of its path."""
    return call.parent is not None and f"/{call.path}".endswith(f"/{name}")


def unknown_layer(name: str, calls: Iterable[Call], use: str) -> Error:
    names = list(dict.fromkeys(call.layer.name for call in calls if call.parent))
    similar = get_close_matches(name, names, 3) or names[:8]
    return Error(f"{use} names {name!r}, but the model calls no such layer. Use one of its names, such as {similar}.")


def _rank(selector: object) -> int:
    if isinstance(selector, str):
        return 0 if isinstance(selector, StepName) else 2 if _is_glob(selector) else 1
    if isinstance(selector, Kind):
        return 4 if selector is Kind.FIRST else 6
    return 5 if _is_layer_class(selector) else 3


def _select(selector: Selector, rule: Rule, rows: PlannedSteps, calls: Iterable[Call]) -> list[Step]:
    fitting = [step for step in rows if step.accepts(rule)]
    if isinstance(selector, str):
        return _by_name(selector, rule, fitting, rows, calls)
    if isinstance(selector, Kind):
        return [s for s in fitting if selector in (s.kind, Kind.ACTIVATION) or (selector is Kind.FIRST and s.first)]
    if _is_layer_class(selector):
        return _inside([call for call in calls if isinstance(call.layer, selector)], fitting)
    with explained(f"The selector {selector!r}", "Make it a function of a step that returns True or False."):
        return [step for step in fitting if selector(rows[step])]


def _by_name(name: str, rule: Rule, fitting: list[Step], rows: PlannedSteps, calls: Iterable[Call]) -> list[Step]:
    if not isinstance(name, StepName) and _is_glob(name):
        matched = [call for call in calls if call.parent and _matches_glob(call, name)]
        if found := _inside(matched, [step for step in fitting if step.kind in WEIGHTED]):
            return found
        raise Error(f"The glob {name!r} matches no CONV or DENSE step that takes {rule!r}. See the names in the plan.")
    named = [] if isinstance(name, StepName) else [call for call in calls if is_named(call, name)]
    if found := _inside(named, fitting) or [step for step in fitting if rows[step].name == name]:
        return found
    if isinstance(name, StepName):
        raise Error(f"The rules name the step {name!r}, but no such step takes {rule!r}. Use this model's own rules.")
    if not named:
        raise unknown_layer(name, calls, "A selector")
    for step, row in rows.items():
        if _folded(step) in named:
            raise Error(f"The layer {name!r} is folded into step '{row.name}'. Select that instead.")
    raise Error(f"The layer {name!r} has no step that takes {rule!r}. See the plan for its steps and their kinds.")


def _inside(calls: list[Call], steps: list[Step]) -> list[Step]:
    """The steps in these layers. Where a layer has kernels, a rule is meant for those, not its pools and sums."""
    within: dict[Call, list[Step]] = {call: [] for call in calls}
    for step in steps:
        for call in step.node.call.lineage():
            if call in within:
                within[call].append(step)
    return [step for group in within.values() for step in [s for s in group if s.kind in HAS_KERNELS] or group]


def _matches_glob(call: Call, pattern: str) -> bool:
    return fnmatchcase(call.layer.name, pattern) or fnmatchcase(call.path, pattern)


def _is_glob(name: str) -> bool:
    return any(symbol in name for symbol in "*?[")


def _is_layer_class(selector: object) -> TypeGuard[type]:
    return isinstance(selector, type) and issubclass(selector, keras.Layer)


def _is_predicate(selector: object) -> bool:
    return callable(selector) and not isinstance(selector, type)


def _reason(selector: object) -> str:
    if isinstance(selector, Because):
        return selector.reason
    if isinstance(selector, str | Kind):
        return f"selected by {selector!r}"
    sort = "class" if _is_layer_class(selector) else "predicate"
    return f"selected by {sort} {getattr(selector, '__name__', '')}".strip()
