"""CP-LRP as gradient × input, by TensorFlow's autodiff on the model's own graph, without any of lrp's steps.

Under the z-rule, relevance is the input times a gradient in which attention weights, gates and the divisors of norms
are constants, an activation f has the slope f(x) / x, and each factor of any other product counts half.
"""

from functools import cache
from unittest import mock

import keras
import tensorflow as tf

HELD = {"Softmax", "Sigmoid", "Erf", "Erfc", "Rsqrt", "Sqrt"}
SLOPES = {"Mul": "SharedProduct"} | dict.fromkeys(("Tanh", "Relu6", "Square"), "Secant")


@tf.RegisterGradient("Secant")
def _secant(op, gradient):
    return gradient * tf.math.divide_no_nan(op.outputs[0], op.inputs[0])


@tf.RegisterGradient("SharedProduct")
def _shared_product(op, gradient):
    share = 0.5 if all(x.op in _signals(op.graph) for x in op.inputs) else 1
    a, b = map(tf.identity, op.inputs)
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        product = a * b
    return tape.gradient(product, [a, b], share * gradient)


def _is_held(op):
    """GELU is x times a gate made of tanh, hard swish is x times relu6(x + 3), and a negative power is a divisor."""
    if op.type == "Relu6":
        return op.inputs[0].op.inputs[-1].shape == ()
    if op.type == "Sub":  # the distance to a whole pixel, floor(x) or floor(x) + 1, is the weight of an interpolation
        terms = [x.op.inputs[0] if x.op.type == "AddV2" else x for x in op.inputs]
        return any(term.op.type == "Floor" for term in terms)
    if op.type == "Pow":
        return (power := tf.get_static_value(op.inputs[1])) is not None and (power < 0).all()
    return op.type in HELD or (op.type == "Tanh" and "Gelu" in op.name)


def _downstream(tensors, passes):
    """The operations of these tensors, and all that read them by way of tensors that pass."""
    found = {x.op for x in tensors}
    for op in tensors[0].graph.get_operations():
        if any(x.op in found and passes(x) for x in op.inputs):
            found.add(op)
    return found


@cache
def _signals(graph):
    reached = _downstream(graph.get_collection("sources"), lambda x: x.dtype.is_floating and not _is_held(x.op))
    return {op for op in reached if not _is_held(op)}


def _sources(x):
    """Where relevance ends: the vectors that ids look up, or the values after any preprocessing."""
    if x.dtype.is_floating:
        while [op.type for op in x.consumers()] in (["Sub"], ["RealDiv"]):
            x = x.consumers()[0].outputs[0]
        return [x]
    readers = _downstream([x], lambda ids: ids.dtype.is_integer and ids.op.type not in ("Shape", "ArgMax"))
    return [
        op.outputs[0] for op in readers if op.type in ("GatherV2", "ResourceGather") and op.outputs[0].dtype.is_floating
    ]


def _share(x, source, gradient):
    if x.dtype.is_floating:
        return source * gradient
    is_its_id = tf.cast(source.op.inputs[1], x.dtype)[:, None] == x[..., None]
    return tf.einsum("bit,btc->bi", tf.cast(is_its_id, source.dtype), source * gradient)


def held_gradient_times_input(model, x, names, target):
    """The model's own score, and the maps of the inputs with these names. The ids of a sample must all differ."""

    def run(inputs):
        graph = tf.compat.v1.get_default_graph()
        with (
            graph.gradient_override_map(SLOPES),
            mock.patch("tensorflow.nn.silu", lambda x: x * tf.sigmoid(x)),
            mock.patch("tensorflow.stop_gradient", tf.identity),  # which is meant for training
        ):
            score = model(inputs, training=False)[:, target]
        sources = {name: _sources(inputs[name]) for name in names}
        flat = keras.tree.flatten(sources)
        graph.get_collection_ref("sources").extend(flat)
        held = [op.outputs[0] for op in graph.get_operations() if _is_held(op)]
        gradients = tf.gradients(score, flat, stop_gradients=held, unconnected_gradients="zero")
        gradients = keras.tree.pack_sequence_as(sources, gradients)
        return score, {
            name: sum(_share(inputs[name], *pair) for pair in zip(sources[name], gradients[name], strict=True))
            for name in names
        }

    x = keras.tree.map_structure(tf.constant, x)
    return tf.function(run, autograph=False).get_concrete_function(x)(x)
