"""Find the words that the picture of a text shows, and the relevance of each."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lrp._base.errors import Error
from lrp._results import Span
from lrp._results.layout import has_strings
from lrp._results.shapes import is_flat
from lrp.plot._labels import printable, value_label
from lrp.plot._picture import SampleMap

# The option `tokens`: the tokens of the only sample, those of each sample, or a function from id to token.
TokenSource = Sequence[str] | Sequence[Sequence[str]] | Callable[[int], str | bytes]

PADDING = "[padding]"  # stands for padding that has relevance


def words_and_relevance(sample: SampleMap, tokens: TokenSource | None) -> tuple[list[str], np.ndarray]:
    """Return the words of a text and their relevance, without the padding that has none."""
    if not is_flat(sample.relevance.shape):
        raise Error(
            f"Text has one relevance per token, but this sample has shape {sample.relevance.shape}. "
            "Sum over the embedding axis, or choose another `kind`."
        )
    if tokens is None and sample.explanation.tokens is not None:
        return _words_of_raw_text(sample, sample.explanation.tokens[sample.index])

    words = _token_labels(sample, tokens)
    relevance = sample.relevance.ravel()
    if len(words) > len(relevance) or relevance[len(words) :].any():
        raise Error(
            f"Sample {sample.index} has {len(relevance)} positions, but `tokens` has {len(words)}. "
            "Pass one string per position, special tokens included; only padding without relevance may be left out."
        )
    count = len(words) - _padding_length(words, relevance)
    return words[:count], relevance[:count]


def _words_of_raw_text(sample: SampleMap, tokens: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Join the tokens of a text that the model split itself into words, and add up the relevance of each word.

    Special tokens and padding are kept too if they have relevance, so that none is lost.
    """
    relevance = sample.relevance.ravel()
    token_spans = [Span(token, position, position + 1) for position, token in enumerate(tokens)]
    words_by_sample = sample.explanation._spans  # noqa: SLF001
    word_spans = token_spans if words_by_sample is None else words_by_sample[sample.index]

    positions_in_words: set[int] = set()
    for span in word_spans:
        positions_in_words.update(range(span.start, span.stop))
    other_spans = [span for span in token_spans if span.start not in positions_in_words]
    other_spans.append(Span(PADDING, len(tokens), len(relevance)))
    relevant_others = [span for span in other_spans if relevance[span.start : span.stop].any()]

    spans = sorted([*word_spans, *relevant_others], key=lambda span: span.start)
    words = [printable(span.word) or PADDING for span in spans]
    return words, np.array([relevance[span.start : span.stop].sum() for span in spans])


def _token_labels(sample: SampleMap, tokens: TokenSource | None) -> list[str]:
    """Return a label for each position: from the option `tokens`, or else its value, or else its number."""
    if tokens is None or (callable(tokens) and has_strings(sample.inputs)):
        values = range(sample.relevance.size) if sample.inputs is None else sample.inputs.flat
        return [value_label(value, digits=10) for value in values]
    if callable(tokens):
        if sample.inputs is None:
            raise Error("This explanation holds no token ids to look up. Pass `tokens` as a list for each sample.")
        return [printable(tokens(int(token_id))) for token_id in sample.inputs.flat]
    if isinstance(tokens, str | Mapping) or not hasattr(tokens, "__len__") or not len(tokens):
        raise Error("`tokens` is not a list of tokens. Pass a list for each sample, or a function from id to token.")
    texts = [tokens] if isinstance(tokens[0], str | bytes) else tokens
    if len(texts) != len(sample.explanation):
        raise Error(
            f"`tokens` has the text of {len(texts)} samples, but there are {len(sample.explanation)}. "
            "Pass a list for each sample, or a function from id to token."
        )
    return [printable(token) for token in texts[sample.index]]


def _padding_length(words: list[str], relevance: np.ndarray) -> int:
    """Return how often one token without relevance is repeated at the end. A lone one may be a real word."""
    count = 0
    for position in reversed(range(len(words))):
        if words[position] != words[-1] or relevance[position] != 0:
            break
        count += 1
    return count if 1 < count < len(words) else 0
