"""Read the baseline or the background that the samples are compared with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import keras
import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import routing_ids
from lrp._engine.graph.primitives import Input
from lrp._engine.plan.build import Choices
from lrp._engine.plan.program import Program
from lrp._engine.plan.selectors import Because
from lrp._explain.inputs import Inputs, as_array
from lrp._explain.inputs import read as read_inputs
from lrp._explain.question import Question
from lrp.rules import Epsilon, FromZero, Secant, Uniform, WinnerTakesAll, Z

# On differences, each of these is the rescale rule.
_FITTING_RULES = (Z(), Z(bias=False), Epsilon(), Epsilon(0), FromZero(), Secant(), Uniform(), WinnerTakesAll())


@dataclass(frozen=True)
class References:
    """References holds a baseline, which has a row for each sample, or a background.

    Every sample is compared with each row of a background.
    """

    inputs: Inputs
    is_background: bool

    @property
    def per_sample(self) -> int:
        return len(self.inputs) if self.is_background else 1

    def rows(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Return the reference of each of these pairs, which are counted by sample and then by reference."""
        return self.inputs.rows(pairs % len(self.inputs))


def read(model: keras.Layer, program: Program, inputs: Inputs, question: Question) -> References | None:
    if question.background is not None:
        return References(_background(model, inputs, question.background), is_background=True)
    if question.baseline is not None:
        return References(_baseline(program, inputs, question.baseline), is_background=False)
    return None


def check_rules(choices: Choices, question: Question) -> None:
    """Refuse rules that the user has chosen, and that a difference from a reference cannot follow."""
    fix = "Leave rules= out, or leave out baseline= and background=."
    if question.baseline is None and question.background is None:
        fix = "This target is always explained against a reference, so leave rules= out."
    for table in choices.rules:
        for selector, rule in table.items():
            is_default = isinstance(selector, Because)
            if not is_default and rule not in _FITTING_RULES:
                raise Error(
                    f"{rule!r} makes no sense on a difference from a reference, which is shared by the z-rule alone. "
                    + fix
                )


def _background(model: keras.Layer, inputs: Inputs, background: Nest) -> Inputs:
    samples = nest.named(inputs.structure)
    found = nest.named(read_inputs(model, background, "background").structure)
    if found.keys() != samples.keys() or any(found[name].shape[1:] != x.shape[1:] for name, x in samples.items()):
        raise Error(
            f"background has shape {nest.apply(np.shape, found.get('', found))}, and x has "
            f"{nest.apply(np.shape, inputs.structure)}. Pass a batch of samples that are shaped like those of x."
        )
    return replace(inputs, arrays=[found[name] for name in samples], argument="background")


def _baseline(program: Program, inputs: Inputs, baseline: Nest) -> Inputs:
    """Return a baseline for each sample. An input that it leaves out stays as it is in the sample."""
    samples = nest.named(inputs.structure)
    given = baseline_by_name(program, list(samples), baseline)
    arrays = [x if given.get(name) is None else _shaped_like(x, given[name], name) for name, x in samples.items()]
    return replace(inputs, arrays=arrays, argument="baseline")


def baseline_by_name(program: Program, names: list[str], baseline: Nest) -> Mapping[str, Nest]:
    """Return what the user has given as the baseline of each input that has one."""
    if isinstance(baseline, list | tuple) and "" not in names:
        baseline = {str(index): part for index, part in enumerate(baseline)}
    if isinstance(baseline, Mapping):
        unknown = baseline.keys() - set(names)
        if unknown:
            raise Error(f"baseline has {sorted(unknown)}, but x has {names}. Give it the structure of x.")
        return baseline
    if len(names) > 1 and np.ndim(baseline):
        raise Error("x has several inputs, and baseline is one array. Give it the structure of x, or pass a number.")
    # One value for all inputs leaves the masks and the edges of a graph as they are.
    values = zip(names, program.graph.inputs, strict=True)
    return {name: baseline for name, x in values if not _is_mask(program, x) and not _only_routes(program, x)}


def _is_mask(program: Program, value: Value) -> bool:
    """Tell whether an input is known to be a mask, and not only guessed to be one from its dtype."""
    op = program.graph[value].op
    return isinstance(op, Input) and op.role is not None and not op.guessed


def _only_routes(program: Program, ids: Value) -> bool:
    """Tell whether an input says where cells go, and gets no relevance itself."""
    if not ids.dtype.is_integer or any(ids in step.inputs for step in program.reached):
        return False
    routes = [x for node in program.graph.nodes() for x in routing_ids(node)]
    return any(node.output is ids for node in program.graph.ancestors(routes, lambda x: x.dtype.is_floating))


def _shaped_like(x: np.ndarray, given: Nest, name: str) -> np.ndarray:
    array = as_array(given, "baseline")
    which = f"baseline for {name!r}" if name else "baseline"
    is_text = x.dtype.kind in "OSU"
    if (array.dtype.kind in "OSU") != is_text:
        wanted = "a string" if is_text else "numbers"
        raise Error(f"{which} is {given!r:.60}, which the input cannot hold. Give it {wanted}.")
    try:
        return np.broadcast_to(array, x.shape)
    except ValueError:
        raise Error(
            f"{which} has shape {array.shape}, and x has {x.shape}. Pass a number, one sample, or one for each "
            "sample; for the mean over a set of references, use background=."
        ) from None
