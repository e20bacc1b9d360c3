"""Keep the tokens, words and map of each raw text as one string, so that texts of any length fit in one array."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrp._results import Explanation
from lrp._results.explanation import Span


def pack(explanation: Explanation) -> np.ndarray:
    """Return a string for each text of the explanation."""
    samples = zip(explanation.tokens or (), explanation._spans or (), explanation.relevance, strict=True)  # noqa: SLF001
    texts = (
        {"tokens": list(tokens), "words": list(spans), "relevance": row[: len(tokens)].tolist()}
        for tokens, spans, row in samples
    )
    return np.fromiter(map(json.dumps, texts), object)


def unpack(explanation: Explanation, packed: np.ndarray) -> Explanation:
    """Return the explanation with these texts. Their maps are padded with zeros to the longest."""
    texts = [json.loads(text) for text in packed]
    relevance = np.zeros((len(texts), max(1, *(len(text["tokens"]) for text in texts))), explanation.score.dtype)
    for row, text in zip(relevance, texts, strict=True):
        row[: len(text["tokens"])] = text["relevance"]
    spans = [[Span(*word) for word in text["words"]] for text in texts]
    return replace(explanation, relevance=relevance, tokens=[text["tokens"] for text in texts], _spans=spans)


def pack_names(names: Sequence[str | None]) -> np.ndarray:
    """Return the names of targets as JSON. None of those strings is empty, as all in a lost chunk are."""
    return np.fromiter(map(json.dumps, names), object)


def unpack_names(packed: np.ndarray) -> list[str] | None:
    """Return the names, or None if one of the targets has none."""
    names = [json.loads(name) for name in packed]
    return None if None in names else names
