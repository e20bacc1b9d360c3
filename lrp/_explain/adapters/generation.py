"""Explain a language model's greedy answer, token by token."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._explain.adapters.text import IDS, MASK, encode, is_language_model, lengths_of
from lrp._explain.adapters.words import spelled
from lrp._results import Explanation, Generation


def generate(model: keras.Layer, explain: Callable[..., Explanation], prompt: str, tokens: int) -> Generation:
    """Let the model write, and return the explanation of each token.

    `explain` takes x and a position, and explains the predicted token, which is then the next.
    """
    preprocessor = getattr(model, "preprocessor", None)
    if preprocessor is None or not is_language_model(preprocessor):
        raise Error("The model cannot write text. Pass a keras-hub CausalLM that has its preprocessor.")
    if not isinstance(prompt, str):
        raise Error(f"prompt is {prompt!r:.60}. Pass one string.")
    encoded = encode(preprocessor, [prompt])
    start = int(lengths_of(preprocessor, encoded)[0])
    stop = start + checked_count("tokens", tokens)
    room = encoded[IDS].shape[1]
    if stop > room:
        raise Error(f"The prompt and the answer need over {room} tokens. Raise the preprocessor's sequence_length.")

    x = {name: array[:, :stop].copy() for name, array in encoded.items()}
    stop_ids = _stop_ids(model, prompt)
    explanations = []
    for place in range(start, stop):
        explanation = explain(x, position=place - 1)
        explanations.append(explanation)
        (token,) = explanation.target
        x[IDS][0, place] = token
        x[MASK][0, place] = True
        if token in stop_ids:
            break

    length = start + len(explanations)
    texts = spelled(preprocessor.tokenizer, x[IDS][0, :length, None].tolist())
    return Generation(
        relevance=np.concatenate([explanation.relevance[IDS][:, :length] for explanation in explanations]),
        prompt=texts[:start],
        answer=texts[start:],
        score=np.concatenate([explanation.score for explanation in explanations]),
        target=np.concatenate([explanation.target for explanation in explanations]),
    )


def _stop_ids(model: keras.Layer, prompt: str) -> set[int]:
    """Return the tokens at which the model's own `generate` stops, such as the ends of a text and of a turn.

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
