"""A language model's greedy answer, explained token by token."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._explain.adapters.text import IDS, MASK, encode, lengths_of
from lrp._explain.adapters.words import spelled
from lrp._results import Explanation, Generation


def generate(model: keras.Layer, explain: Callable[..., Explanation], prompt: str, tokens: int) -> Generation:
    """`explain` takes x and a position, and explains the predicted token, which is then the next."""
    preprocessor = getattr(model, "preprocessor", None)
    if preprocessor is None or not hasattr(preprocessor, "generate_preprocess"):
        raise Error("The model cannot write text. Pass a keras-hub CausalLM that has its preprocessor.")
    if not isinstance(prompt, str):
        raise Error(f"prompt is {prompt!r:.60}. Pass one string.")
    encoded, tokenizer = encode(preprocessor, [prompt]), preprocessor.tokenizer
    start, room = int(lengths_of(preprocessor, encoded)[0]), encoded[IDS].shape[1]
    if (stop := start + checked_count("tokens", tokens)) > room:
        raise Error(f"The prompt and the answer need over {room} tokens. Raise the preprocessor's sequence_length.")
    x, rows = {name: array[:, :stop].copy() for name, array in encoded.items()}, list[Explanation]()
    stop_ids = _stop_ids(model, prompt)
    for at in range(start, stop):
        rows.append(explain(x, position=at - 1))
        x[IDS][0, at], x[MASK][0, at] = rows[-1].target[0], True
        if rows[-1].target[0] in stop_ids:
            break
    texts = spelled(tokenizer, x[IDS][0, : start + len(rows), None].tolist())
    relevance, score, target = map(
        np.concatenate, zip(*((r.relevance[IDS], r.score, r.target) for r in rows), strict=True)
    )
    return Generation(relevance[:, : len(texts)], texts[:start], texts[start:], score, target)


def _stop_ids(model: keras.Layer, prompt: str) -> set[int]:
    """The tokens at which the model's own `generate` stops, such as the ends of a text and of a turn.

    Each family chooses them inside that method. So it is run on a shallow copy of the model, which notes them in place
    of writing anything.
    """
    noted: set[int] = set()

    def note(inputs: Nest, stop_token_ids: Sequence[int] | None = None) -> Nest:
        noted.update(stop_token_ids or ())
        return inputs

    shallow = object.__new__(type(model))  # `copy.copy` would save the whole model and load it again
    vars(shallow).update(vars(model), make_generate_function=lambda: note)
    shallow.generate(prompt)
    return noted
