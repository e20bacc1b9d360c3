"""Spell out a keras-hub tokenizer's ids, and find the words that they make."""

import string
from itertools import pairwise

import keras
import numpy as np

from lrp._results import Span

_BROKEN = "\N{REPLACEMENT CHARACTER}"  # what the first bytes of a character decode to
_MOST_BYTES = 4  # of one character in UTF-8


def spelled(tokenizer: keras.Layer, groups: list[list[int]]) -> list[str]:
    """Return the text of each group of ids. Special tokens and word pieces keep their spelling."""
    pieces = [[tokenizer.id_to_token(token) for token in group] for group in groups]
    suffix = getattr(tokenizer, "suffix_indicator", None)
    if suffix:
        return [first + "".join(piece.removeprefix(suffix) for piece in rest) for first, *rest in pieces]
    texts = []
    for raw, own in zip(np.asarray(tokenizer.detokenize(groups), object), pieces, strict=True):
        text = raw.decode(errors="replace") if isinstance(raw, bytes) else str(raw)
        if own[0].startswith("▁"):  # SentencePiece drops the space at the start of a text
            text = f" {text}"
        texts.append(text or "".join(own))
    return texts


def words_of(tokenizer: keras.Layer, ids: list[int]) -> tuple[list[str], list[Span]]:
    """Return the tokens of one text as strings, and the tokens that make each of its words."""
    tokens = spelled(tokenizer, [[token] for token in ids])
    suffix = getattr(tokenizer, "suffix_indicator", None)
    if suffix:
        starts = [at for at, token in enumerate(tokens) if at == 0 or not token.startswith(suffix)]
    else:
        starts = _word_starts(tokenizer, ids, tokens)
    edges = list(pairwise([*starts, len(ids)]))
    words = spelled(tokenizer, [ids[start:stop] for start, stop in edges])
    return tokens, [Span(word.strip() or word, *edge) for word, edge in zip(words, edges, strict=True)]


def _word_starts(tokenizer: keras.Layer, ids: list[int], tokens: list[str]) -> list[int]:
    """Return the first token of each word. White space parts words, and special tokens and punctuation stand alone."""
    special = set(getattr(tokenizer, "special_token_ids", ()))
    starts = []
    word_has_ended = True
    for text, start, _ in _whole_characters(tokenizer, ids, tokens):
        stands_alone = ids[start] in special or all(sign.isspace() or sign in string.punctuation for sign in text)
        if word_has_ended or stands_alone or text[0].isspace():
            starts.append(start)
        word_has_ended = stands_alone or text[-1].isspace()
    return starts


def _whole_characters(tokenizer: keras.Layer, ids: list[int], tokens: list[str]) -> list[Span]:
    """Return the tokens, with those joined that hold the bytes of one character, such as a wide space."""
    broken = [at for at, token in enumerate(tokens) if token.endswith(_BROKEN)]
    windows = [(at, stop) for at in broken for stop in range(at + 2, min(at + _MOST_BYTES, len(ids)) + 1)]
    texts = spelled(tokenizer, [ids[start:stop] for start, stop in windows]) if windows else []
    joined: dict[int, Span] = {}
    for (start, stop), text in zip(windows, texts, strict=True):
        if _BROKEN not in text:
            joined.setdefault(start, Span(text, start, stop))
    spans = []
    at = 0
    while at < len(ids):
        spans.append(joined.get(at, Span(tokens[at], at, at + 1)))
        at = spans[-1].stop
    return spans
