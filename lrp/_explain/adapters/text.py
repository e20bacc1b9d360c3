"""Adapt strings for a keras-hub model: its preprocessor makes tokens of them, and each token gets one value."""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error, UnsupportedError
from lrp._base.nest import Nest
from lrp._explain.adapters.adapted import Adapted
from lrp._explain.adapters.words import words_of
from lrp._explain.question import Question
from lrp._results import Explanation
from lrp.targets._last_step import LastStep
from lrp.targets._objective import Objective, unplaced
from lrp.targets._position import AtPosition
from lrp.targets._region import Region
from lrp.targets._weights import Weights

IDS = "token_ids"
MASK = "padding_mask"
TOKEN_INPUTS = {IDS, MASK, "segment_ids"}  # each has a value for each token
Encoded = dict[str, np.ndarray]  # the model's inputs, each as samples x tokens


def are_strings(x: Nest) -> bool:
    leaves = nest.leaves(x)
    if not leaves:
        return False
    if tf.is_tensor(leaves[0]):
        return leaves[0].dtype == tf.string
    if not hasattr(leaves[0], "__len__"):
        return False
    items = np.ravel(leaves[0])
    return items.size > 0 and isinstance(items[0], str | bytes)


def adapt(preprocessor: keras.Layer, x: Nest, question: Question) -> Adapted:
    given = {"x": x, "baseline": question.baseline, "background": question.background}
    encoded = {name: encode(preprocessor, texts) for name, texts in given.items() if are_strings(texts)}
    lengths = {name: lengths_of(preprocessor, tokens) for name, tokens in encoded.items()}
    room = encoded["x"][IDS].shape[1]
    # Padding that all the samples have is left out if it is masked. FNet, for one, mixes it into every position.
    length = max(counts.max() for counts in lengths.values()) if MASK in encoded["x"] else room

    objective = question.objective
    if is_language_model(preprocessor) and not isinstance(objective, LastStep):
        objective, length = _about_tokens(objective, lengths, length, room)
    for name, tokens in encoded.items():
        given[name] = {key: array[:, :length] for key, array in tokens.items()}
    if np.isscalar(question.baseline) and "baseline" not in encoded:  # a token's id
        given["baseline"] = {IDS: question.baseline}
    ids = given["x"][IDS]

    def restore(explanation: Explanation) -> Explanation:
        relevance = np.sum(list(explanation.relevance.values()), axis=0)  # against a reference, a mask may have some
        counts = np.maximum(lengths["x"], ends_of(relevance != 0))  # and so may padding
        found = [words_of(preprocessor.tokenizer, row[:count].tolist()) for row, count in zip(ids, counts, strict=True)]
        tokens = [own_tokens for own_tokens, _ in found]
        spans = [own_spans for _, own_spans in found]
        return replace(explanation, relevance=relevance, inputs=ids, tokens=tokens, _spans=spans)

    question = replace(question, objective=objective, baseline=given["baseline"], background=given["background"])
    return Adapted(given["x"], question, restore, is_preprocessed=True)


def is_language_model(preprocessor: keras.Layer) -> bool:
    """Tell whether this is the preprocessor of a model that predicts a next token at each position."""
    return hasattr(preprocessor, "generate_preprocess")


def encode(preprocessor: keras.Layer, texts: Nest) -> Encoded:
    """Return the model's inputs for texts. A tuple has the segments of each, such as a premise and a hypothesis."""
    encoded = None
    if getattr(preprocessor, "tokenizer", None) is not None and not isinstance(texts, dict):
        has_segments = isinstance(texts, tuple) and not isinstance(texts[0], str | bytes)
        x = tuple(map(_as_strings, texts)) if has_segments else _as_strings(texts)
        encoded = preprocessor.generate_preprocess(x) if is_language_model(preprocessor) else preprocessor(x)
    if not isinstance(encoded, dict) or not {IDS} <= encoded.keys() <= TOKEN_INPUTS:
        raise UnsupportedError(
            f"The model's {type(preprocessor).__name__} does not make one sequence of tokens of a text. Apply it "
            "yourself, and explain the token ids with preprocess=False."
        )
    return {name: np.asarray(array) for name, array in encoded.items()}


def lengths_of(preprocessor: keras.Layer, encoded: Encoded) -> np.ndarray:
    """Return the number of tokens in each text, without the padding at its end."""
    is_real = encoded[MASK] != 0 if MASK in encoded else encoded[IDS] != preprocessor.tokenizer.pad_token_id
    return np.maximum(ends_of(is_real), 1)


def ends_of(is_real: np.ndarray) -> np.ndarray:
    """Return for each row the place after its last true value."""
    return (is_real * np.arange(1, is_real.shape[1] + 1)).max(axis=1, initial=0)


def _as_strings(texts: Nest) -> list[str]:
    array = np.asarray(texts, object)
    if array.shape[1:] not in ((), (1,)) or not all(isinstance(text, str | bytes) for text in array.flat):
        raise Error("Each sample must be one string. Fill in missing ones, and give pairs as a tuple of two lists.")
    return [text.decode() if isinstance(text, bytes) else str(text) for text in array.flat]


def _about_tokens(
    objective: Objective, lengths: dict[str, np.ndarray], length: int, room: int
) -> tuple[Objective, int]:
    """Fit the objective to a language model, which has an output for each token.

    It is returned with the number of tokens that the model then needs, which is `length` or more.
    """
    allowed = range(lengths["x"].max(), room + 1)
    if isinstance(objective, Weights):
        weights, length = _cut_to_tokens("weights", objective.weights, -2, allowed, length)
        return Weights(weights), length
    if isinstance(objective, Region):
        if objective.mask is None:
            return objective, length
        axis = -2 if objective.mask.ndim == 3 else -1
        mask, length = _cut_to_tokens("region", objective.mask, axis, allowed, length)
        return replace(objective, mask=mask), length
    position = objective.position if isinstance(objective, AtPosition) else None
    return AtPosition(unplaced(objective), _from_start(position, lengths)), length


def _from_start(position: tuple[np.ndarray, ...] | None, lengths: dict[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return a language model's position counted from the start of each text. By default it is the last token."""
    own = lengths["x"]
    if position is None:
        position = (np.array(-1),)
    if len(position) != 1 or position[0].size not in (1, len(own)):
        return position  # its own check says what is wrong with it
    index = position[0].ravel()
    if (index < -own).any():
        raise Error(f"position is {index.min()}, but a sample has only {own.min()} tokens. Count fewer.")
    if (index < 0).any() and not _as_long_as_references(lengths):
        raise Error(
            "A reference has another number of tokens than its text, so the model would be read at another place in "
            "it. Give references of the same length, or a token's id as baseline."
        )
    return (np.where(index < 0, index + own, index).astype(np.int32),)


def _as_long_as_references(lengths: dict[str, np.ndarray]) -> bool:
    own = lengths["x"]
    if "background" in lengths:
        return len({*own, *lengths["background"]}) == 1
    return np.array_equal(np.resize(lengths.get("baseline", own), len(own)), own)


def _cut_to_tokens(argument: str, array: np.ndarray, axis: int, allowed: range, length: int) -> tuple[np.ndarray, int]:
    """Return weights or a mask for as many tokens as the model gets, and that number, which is `length` or more.

    They may be given for any `allowed` number of tokens along `axis`, from the longest text's to the preprocessor's.
    """
    if array.ndim < -axis:
        return array, length  # its own check says what is wrong with it
    if array.shape[axis] not in allowed:
        raise Error(
            f"{argument} has shape {array.shape}, which is for {array.shape[axis]} tokens. The longest text has "
            f"{allowed[0]}, with its special ones, and the preprocessor pads to {allowed[-1]}. Use one of those."
        )
    by_token = np.moveaxis(array, axis, 0)
    is_used = by_token.reshape(len(by_token), -1).any(axis=1)
    length = max(length, ends_of(is_used.reshape(1, -1))[0])
    fitted = np.zeros((length, *by_token.shape[1:]), array.dtype)
    fitted[: len(by_token)] = by_token[:length]
    return np.moveaxis(fitted, 0, axis), length
