"""Strings for a model that has its own `TextVectorization`, which is explained from that layer's output on."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._base import nest, private_api
from lrp._base.errors import Error
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._engine.trace.comparison import close
from lrp._engine.trace.vectorising import Cut
from lrp._explain import batch_size
from lrp._explain.adapters.text import ends_of
from lrp._explain.inputs import Inputs
from lrp._explain.question import Question
from lrp._explain.references import References
from lrp._explain.traced import Traced
from lrp._results import Explanation, Span


def tokenised(
    traced: Traced, inputs: Inputs, references: References | None, question: Question
) -> tuple[Inputs, References | None]:
    """Return the samples and the references, with tokens in place of the strings that the model splits."""
    (alone,) = _with_tokens(traced.program, inputs)
    if references is None:
        return alone, None
    padded, reference_inputs = _with_tokens(traced.program, inputs, references.inputs)
    references = replace(references, inputs=reference_inputs)
    if [x.shape for x in alone.arrays] != [x.shape for x in padded.arrays]:
        _check_padding_is_ignored(traced, alone, padded, batch_size.choose(traced, padded, question, references))
    return padded, references


def with_words(program: Program, given: Inputs, tokenised: Inputs, explanation: Explanation) -> Explanation:
    """Give the explanation of a model whose only input is a text that text's words."""
    cut = program.cuts[0]
    layer = cut.node.call.layer
    (relevance,) = nest.leaves(explanation.relevance)
    (ids,) = tokenised.arrays
    words = _split(cut, given.arrays[0])

    mode = layer.get_config()["output_mode"]
    if mode == "one_hot":
        relevance = relevance.sum(-1)
        ids = ids.argmax(-1)
    if mode in ("int", "one_hot"):
        words = _padded_to_relevance(words, relevance)
        relevance = relevance.reshape(len(words), -1)
    else:
        vocabulary = list(map(str, layer.get_vocabulary()))
        absent_words_count = explanation.base is not None or relevance[ids == 0].any()
        if absent_words_count:
            features = vocabulary + [""] * (ids.shape[1] - len(vocabulary))
            return replace(explanation, relevance=relevance, inputs=ids, features=features)
        relevance, ids = _from_bag_of_words(words, vocabulary, relevance)
    spans = [[Span(word, at, at + 1) for at, word in enumerate(row)] for row in words]
    return replace(explanation, relevance=relevance, inputs=ids, tokens=words, _spans=spans)


def _with_tokens(program: Program, *batches: Inputs) -> list[Inputs]:
    """Replace the strings in these batches by their tokens, all padded to one length."""
    result = list(batches)
    for place, cut in program.cuts.items():
        strings = [batch.arrays[place].astype(object) for batch in batches]
        together = np.asarray(_run(cut, np.concatenate(strings))[cut.node.output])
        apart = np.split(together, np.cumsum([len(part) for part in strings])[:-1])
        dtype = cut.node.output.dtype.name
        result = [batch.with_array(place, ids, dtype) for batch, ids in zip(result, apart, strict=True)]
    return result


def _check_padding_is_ignored(traced: Traced, alone: Inputs, padded: Inputs, size: int) -> None:
    """Check that the padding which a longer reference adds to the texts does not change their own outputs."""
    output = traced.program.graph.output
    for own, longer in zip(traced.evaluate(output, alone, size), traced.evaluate(output, padded, size), strict=True):
        if not close(longer, own, 1e-4):
            raise Error(
                "A reference is longer than the texts, and padding them to its length would change the model's "
                "output. Use references that are no longer than the longest text, or a model whose "
                "TextVectorization has an output_sequence_length."
            )


def _run(cut: Cut, strings: np.ndarray) -> Run:
    return Run(cut.graph, {cut.strings: tf.constant(strings, tf.string)})


def _split(cut: Cut, strings: np.ndarray) -> list[list[str]]:
    """Return the words of each text as the layer splits them, before it looks them up."""
    split = private_api.split_text(cut.node.call.layer, _run(cut, strings)[cut.node.inputs[0]])
    rows = split.to_list() if isinstance(split, tf.RaggedTensor) else np.reshape(split, (len(strings), -1)).tolist()
    return [[word.decode(errors="replace") for word in row] for row in rows]


def _padded_to_relevance(words: list[list[str]], relevance: np.ndarray) -> list[list[str]]:
    """Cut off the words that the model did not get, and add "" for padding with relevance, as against a reference."""
    room = relevance[0].size
    ends = ends_of(relevance.reshape(len(words), room) != 0)
    return [(row + [""] * (end - len(row)))[:room] for row, end in zip(words, ends, strict=True)]


def _from_bag_of_words(
    words: list[list[str]], vocabulary: list[str], by_id: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the relevance and the id of each word of each text, from the relevance of a bag of words.

    Equal words share the relevance of their id, as do the unknown ones, whose id is 0. The empty string is padding,
    which Keras does not count.
    """
    id_of = {word: index for index, word in enumerate(vocabulary)}
    shape = (len(words), max(1, *map(len, words)))
    relevance = np.zeros(shape, by_id.dtype)
    ids = np.zeros(shape, int)
    for sample, row in enumerate(words):
        counted = [at for at, word in enumerate(row) if word]
        own_ids = np.array([id_of.get(row[at], 0) for at in counted], int)
        ids[sample, counted] = own_ids
        relevance[sample, counted] = by_id[sample, own_ids] / np.bincount(own_ids)[own_ids]
    return relevance, ids
