"""What the samples are compared with."""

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
from lrp._engine.plan.build import Choices, Program
from lrp._engine.plan.selectors import Because
from lrp._explain import inputs
from lrp._explain.inputs import Batch
from lrp.rules import Epsilon, FromZero, Secant, Uniform, WinnerTakesAll, Z

# On differences, each of these is the rescale rule.
_FITTING = (Z(), Z(bias=False), Epsilon(), Epsilon(0), FromZero(), Secant(), Uniform(), WinnerTakesAll())


@dataclass(frozen=True)
class References:
    """A row for each sample, or `for_all` rows with each of which every sample is compared."""

    batch: Batch
    for_all: bool

    @property
    def per_sample(self) -> int:
        return len(self.batch) if self.for_all else 1

    def rows(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Pairs are counted by sample, and then by reference."""
        return self.batch.rows(pairs % len(self.batch))


def read(model: keras.Layer, program: Program, batch: Batch, baseline: Nest, background: Nest) -> References | None:
    if baseline is None and background is None:
        return None
    if baseline is not None and background is not None:
        raise Error("Both baseline= and background= are given. Pass one reference, or a set of them.")
    if background is not None:
        return References(_background(model, batch, background), for_all=True)
    named = nest.named(batch.given)
    if isinstance(baseline, Mapping) or (isinstance(baseline, list | tuple) and "" not in named):
        given = (
            dict(baseline)
            if isinstance(baseline, Mapping)
            else dict(zip(map(str, range(len(baseline))), baseline, strict=True))
        )
        if unknown := given.keys() - named.keys():
            raise Error(f"baseline has {sorted(unknown)}, but x has {list(named)}. Give it the structure of x.")
    elif len(named) > 1 and np.ndim(baseline):
        raise Error("x has several inputs, and baseline is one array. Give it the structure of x, or pass a number.")
    else:  # one value for all inputs leaves the masks and the edges of a graph as they are
        ops = (program.graph[value].op for value in program.graph.inputs)
        masks = [isinstance(op, Input) and op.role is not None and not op.guessed for op in ops]
        stays = [is_mask or _only_routes(program, x) for is_mask, x in zip(masks, program.graph.inputs, strict=True)]
        given = {name: baseline for name, same in zip(named, stays, strict=True) if not same}
    arrays = [x if given.get(name) is None else _like(x, given[name], name) for name, x in named.items()]
    return References(replace(batch, arrays=arrays, argument="baseline"), for_all=False)


def check_rules(choices: Choices) -> None:
    """The default's own choices, which give their reasons, do not count."""
    for selector, rule in (entry for table in choices.rules for entry in table.items()):
        if not isinstance(selector, Because) and rule not in _FITTING:
            raise Error(
                f"{rule!r} makes no sense on a difference from a reference, which is shared by the z-rule alone. "
                "Leave rules= out, or leave out baseline= and background=."
            )


def _only_routes(program: Program, ids: Value) -> bool:
    """Whether this input says where cells go, and gets no relevance itself."""
    if not ids.dtype.is_integer or any(ids in step.inputs for step in program.reached):
        return False
    routes = [x for node in program.graph.nodes() for x in routing_ids(node)]
    return any(node.output is ids for node in program.graph.ancestors(routes, lambda x: x.dtype.is_floating))


def _like(x: np.ndarray, given: Nest, name: str) -> np.ndarray:
    array, of = inputs.as_array(given, "baseline"), f" for {name!r}" if name else ""
    if (array.dtype.kind in "OSU") != (x.dtype.kind in "OSU"):
        wanted = "a string" if x.dtype.kind in "OSU" else "numbers"
        raise Error(f"baseline{of} is {given!r:.60}, which the input cannot hold. Give it {wanted}.")
    try:
        return np.broadcast_to(array, x.shape)
    except ValueError:
        raise Error(
            f"baseline{of} has shape {array.shape}, and x has {x.shape}. Pass a number, one sample, or one for each "
            "sample; for the mean over a set of references, use background=."
        ) from None


def _background(model: keras.Layer, batch: Batch, background: Nest) -> Batch:
    named, found = nest.named(batch.given), nest.named(inputs.read(model, background, "background").given)
    if found.keys() != named.keys() or any(found[name].shape[1:] != x.shape[1:] for name, x in named.items()):
        raise Error(
            f"background has shape {nest.apply(np.shape, found.get('', found))}, and x has "
            f"{nest.apply(np.shape, batch.given)}. Pass a batch of samples that are shaped like those of x."
        )
    return replace(batch, arrays=[found[name] for name in named], argument="background")
