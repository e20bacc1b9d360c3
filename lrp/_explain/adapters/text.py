"""Strings through a keras-hub model's own preprocessor, with a value for each token and the tokens' words."""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error, UnsupportedError
from lrp._base.nest import Nest
from lrp._explain.adapters.translation import Translation
from lrp._explain.adapters.words import words_of
from lrp._results import Explanation

IDS, MASK = "token_ids", "padding_mask"
Encoded = dict[str, np.ndarray]  # the model's inputs, each as samples x tokens


def are_strings(x: Nest) -> bool:
    first: Nest = next(iter(nest.leaves(x)), None)
    if tf.is_tensor(first):
        return first.dtype == tf.string
    return hasattr(first, "__len__") and isinstance(next(iter(np.ravel(first)[:1]), None), str | bytes)


def translate(preprocessor: keras.Layer, given: Translation) -> Translation:
    texts = {name: getattr(given, name) for name in ("x", "baseline", "background")}
    encoded: dict[str, Nest] = {name: encode(preprocessor, each) for name, each in texts.items() if are_strings(each)}
    lengths = {name: lengths_of(preprocessor, each) for name, each in encoded.items()}
    room = encoded["x"][IDS].shape[1]
    # Padding that all the samples have is left out if it is masked. FNet, for one, mixes it into every position.
    length = max(each.max() for each in lengths.values()) if MASK in encoded["x"] else room

    if hasattr(preprocessor, "generate_preprocess"):  # a language model, which has an output for each token
        if given.weights is None and given.region is None:
            given = replace(given, position=_position(given.position, lengths))
        else:
            given, length = _fitted_to_tokens(given, range(lengths["x"].max(), room + 1), length)

    encoded = {name: {key: array[:, :length] for key, array in each.items()} for name, each in encoded.items()}
    if np.isscalar(given.baseline) and "baseline" not in encoded:  # a token's id
        encoded["baseline"] = {IDS: given.baseline}
    ids = encoded["x"][IDS]

    def restore(explanation: Explanation) -> Explanation:
        relevance = np.sum(list(explanation.relevance.values()), 0)  # against a reference, a mask may have some
        counts = np.maximum(lengths["x"], _ends(relevance != 0))  # and so may padding
        found = [words_of(preprocessor.tokenizer, row[:count].tolist()) for row, count in zip(ids, counts, strict=True)]
        tokens, spans = map(list, zip(*found, strict=True))
        return replace(explanation, relevance=relevance, inputs=ids, tokens=tokens, _spans=spans)

    return replace(given, **encoded, restore=restore)


def encode(preprocessor: keras.Layer, texts: Nest) -> Encoded:
    """A tuple has the segments of each sample, such as a premise and a hypothesis."""

    def as_batch(x: Nest) -> list[str]:
        array = np.asarray(x, object)
        if array.shape[1:] not in ((), (1,)) or not all(isinstance(each, str | bytes) for each in array.flat):
            raise Error("Each sample must be one string. Fill in missing ones, and give pairs as a tuple of two lists.")
        return [each.decode() if isinstance(each, bytes) else str(each) for each in array.flat]

    encoded = None
    if getattr(preprocessor, "tokenizer", None) is not None and not isinstance(texts, dict):
        is_segments = isinstance(texts, tuple) and not isinstance(texts[0], str | bytes)
        x = tuple(map(as_batch, texts)) if is_segments else as_batch(texts)
        encoded = getattr(preprocessor, "generate_preprocess", preprocessor)(x)
    if not isinstance(encoded, dict) or not {IDS} <= encoded.keys() <= {IDS, MASK, "segment_ids"}:
        raise UnsupportedError(
            f"The model's {type(preprocessor).__name__} does not make one sequence of tokens of a text. Apply it "
            "yourself, and explain the token ids with preprocess=False."
        )
    return {name: np.asarray(array) for name, array in encoded.items()}


def lengths_of(preprocessor: keras.Layer, encoded: Encoded) -> np.ndarray:
    """The number of tokens in each text, without the padding at its end."""
    if MASK in encoded:
        return np.maximum(_ends(encoded[MASK] != 0), 1)
    return np.maximum(_ends(encoded[IDS] != preprocessor.tokenizer.pad_token_id), 1)


def _position(given: Nest, lengths: dict[str, np.ndarray]) -> Nest:
    """A language model's position, counted from the start of each text. By default it is the last token."""
    own = lengths["x"]
    if isinstance(given, tuple) and len(given) == 1:
        (given,) = given
    position = np.asarray(-1 if given is None else given)
    if isinstance(given, tuple) or position.dtype.kind != "i" or position.size not in (1, len(own)):
        return given  # the analyzer says what is wrong with it
    position = position.ravel()
    if (position < -own).any():
        raise Error(f"position is {given!r}, but a sample has only {own.min()} tokens. Count fewer.")
    if (position < 0).any() and not _as_long_as_references(lengths):
        raise Error(
            "A reference has another number of tokens than its text, so the model would be read at another place in "
            "it. Give references of the same length, or a token's id as baseline."
        )
    return np.where(position < 0, position + own, position)


def _as_long_as_references(lengths: dict[str, np.ndarray]) -> bool:
    own = lengths["x"]
    if "background" in lengths:
        return len({*own, *lengths["background"]}) == 1
    return np.array_equal(np.resize(lengths.get("baseline", own), len(own)), own)


def _fitted_to_tokens(given: Translation, allowed: range, length: int) -> tuple[Translation, int]:
    """The weights or the region for as many tokens as the model gets, and that number, which is `length` or more.

    They may be given for any `allowed` number of tokens, from the longest text's to the preprocessor's.
    """
    name = "region" if given.weights is None else "weights"
    value = getattr(given, name)
    array = np.asarray(value)
    axis = -2 if name == "weights" or array.ndim == 3 else -1
    if array.dtype.kind not in "biuf" or array.ndim < -axis:
        return given, length  # "predicted", or else the analyzer says what is wrong with it
    if array.shape[axis] not in allowed:
        raise Error(
            f"{name} has shape {array.shape}, which is for {array.shape[axis]} tokens. The longest text has "
            f"{allowed[0]}, with its special ones, and the preprocessor pads to {allowed[-1]}. Use one of those."
        )
    by_token = np.moveaxis(array, axis, 0)
    used = by_token.reshape(len(by_token), -1).any(1)
    length = max(length, _ends(used.reshape(1, -1))[0])
    fitted = np.zeros((length, *by_token.shape[1:]), array.dtype)
    fitted[: len(by_token)] = by_token[:length]
    changes: dict[str, Nest] = {name: np.moveaxis(fitted, 0, axis)}
    return replace(given, **changes), length


def _ends(real: np.ndarray) -> np.ndarray:
    """For each row, the place after its last true value."""
    return (real * np.arange(1, real.shape[1] + 1)).max(1)
