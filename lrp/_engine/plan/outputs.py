"""This module finds the output of a model that the user has asked for with `output=`."""

from typing import NamedTuple

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._engine.graph.graph import Value
from lrp._engine.trace.record import Trace


class ChosenOutput(NamedTuple):
    """A ChosenOutput says which of a model's outputs is explained."""

    place: int  # among the model's outputs
    names: set[str]  # that it goes by: its keys, and the names of the layers that return it


def choose_output(trace: Trace, output: str | int | None) -> Value:
    """Return the output with this name or index, or for None the model's only output."""
    values = nest.leaves(trace.outputs)
    by_name = _outputs_by_name(trace)
    present = [value for value in values if value is not None]
    if output is None and len(present) <= 1:
        chosen = present[0] if present else None
    elif isinstance(output, str) and output in by_name:
        chosen = by_name[output]
    elif isinstance(output, int | np.integer) and not isinstance(output, bool) and -len(values) <= output < len(values):
        chosen = values[output]
    else:
        problem = "The model has several outputs" if output is None else f"The model has no output {output!r}"
        raise Error(f"{problem}. Pass output= as one of the names {list(by_name)}, or as an index below {len(values)}.")
    if not isinstance(chosen, Value) or not chosen.dtype.is_floating:
        raise Error("The output is not a batch of floating-point scores. Explain a model that ends at the scores.")
    return chosen


def identify_output(trace: Trace, chosen: Value) -> ChosenOutput:
    """Return the place and the names of one of the model's outputs."""
    by_key = nest.named(trace.outputs)
    keys = [key for key, value in by_key.items() if value is chosen]
    return ChosenOutput(place=list(by_key).index(keys[0]), names={*keys, *_layers_that_return(trace, chosen)})


def _outputs_by_name(trace: Trace) -> dict[str, object]:
    """Return the model's outputs by the names that `output=` takes."""
    by_key = nest.named(trace.outputs)
    if isinstance(trace.outputs, list | tuple):
        return _named_after_layers(trace, by_key)
    if "" in by_key:  # a lone output goes by the name of every layer that returns it
        return dict.fromkeys(_layers_that_return(trace, by_key[""]), by_key[""])
    return by_key


def _named_after_layers(trace: Trace, by_key: dict[str, object]) -> dict[str, object]:
    """Name each output of a list after its outermost layer. It keeps its key where that name is missing or shared."""
    layer_names = {id(result): call.layer.name for call, result in trace.calls.items() if call.parent}
    names = [layer_names.get(id(value), key) for key, value in by_key.items()]
    by_name = {}
    for name, (key, value) in zip(names, by_key.items(), strict=True):
        is_unique = names.count(name) == 1
        by_name[name if is_unique else key] = value
    return by_name


def _layers_that_return(trace: Trace, value: object) -> list[str]:
    return [call.layer.name for call, result in trace.calls.items() if result is value]
