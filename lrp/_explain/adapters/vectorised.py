"""Strings for a model that has its own `TextVectorization`, which is explained from that layer's output on."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._base import private_api
from lrp._engine.graph.run import Run
from lrp._engine.trace.vectorising import Cut
from lrp._results import Explanation, Span


def codes(cut: Cut, *batches: np.ndarray) -> list[np.ndarray]:
    """All are padded alike."""
    together = np.asarray(_run(cut, np.concatenate([x.astype(object) for x in batches]))[cut.node.output])
    return np.split(together, np.cumsum([len(x) for x in batches])[:-1])


def restore(cut: Cut, strings: np.ndarray, ids: np.ndarray, explanation: Explanation) -> Explanation:
    """For a model whose only input this is."""
    layer, relevance = cut.node.call.layer, explanation.relevance
    split = private_api.split_text(layer, _run(cut, strings)[cut.node.inputs[0]])
    rows = split.to_list() if isinstance(split, tf.RaggedTensor) else np.reshape(split, (len(strings), -1)).tolist()
    tokens = [[token.decode(errors="replace") for token in row] for row in rows]
    mode = layer.get_config()["output_mode"]
    if mode in ("int", "one_hot"):
        if mode == "one_hot":
            relevance, ids = relevance.sum(-1), ids.argmax(-1)
        ends = ((relevance != 0) * np.arange(1, relevance.shape[-1] + 1)).reshape(len(rows), -1).max(1, initial=0)
        # Against a longer reference, padding has relevance too.
        tokens = [(row + [""] * (end - len(row)))[: relevance[0].size] for row, end in zip(tokens, ends, strict=True)]
        relevance = relevance.reshape(len(rows), -1)
    else:
        vocabulary = list(map(str, layer.get_vocabulary()))
        if explanation.base is not None or relevance[ids == 0].any():  # then words count that the text does not have
            return replace(explanation, inputs=ids, features=vocabulary + [""] * (ids.shape[1] - len(vocabulary)))
        relevance, ids = _by_token(tokens, vocabulary, relevance)
    spans = [[Span(token, at, at + 1) for at, token in enumerate(row)] for row in tokens]
    return replace(explanation, relevance=relevance, inputs=ids, tokens=tokens, _spans=spans)


def _run(cut: Cut, strings: np.ndarray) -> Run:
    return Run(cut.graph, {cut.strings: tf.constant(strings, tf.string)})


def _by_token(tokens: list[list[str]], vocabulary: list[str], by_word: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal words share the relevance of their place in a bag of words, as do the unknown ones, whose place is 0.

    The empty string is padding, which Keras does not count.
    """
    places, shape = {word: at for at, word in enumerate(vocabulary)}, (len(tokens), max(1, *map(len, tokens)))
    relevance, ids = np.zeros(shape, by_word.dtype), np.zeros(shape, int)
    for row, words in enumerate(tokens):
        counted = [at for at, word in enumerate(words) if word]
        own = np.array([places.get(words[at], 0) for at in counted], int)
        ids[row, counted] = own
        relevance[row, counted] = by_word[row, own] / np.bincount(own)[own]
    return relevance, ids
