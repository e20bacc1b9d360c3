"""Name the classes of a language model, which are the tokens of its vocabulary."""

from dataclasses import dataclass

import keras
import numpy as np

from lrp._base.errors import Error
from lrp._base.models import preprocessor_of
from lrp._explain.adapters.words import spelled
from lrp.targets._classes import Class, with_target
from lrp.targets._objective import Objective, unplaced
from lrp.targets._outputs import OutputSpec


@dataclass(frozen=True)
class Vocabulary:
    """A Vocabulary turns a token's text into its class, and back."""

    tokenizer: keras.Layer

    def id_of(self, text: str) -> int:
        ids = self._ids(text)
        if not ids:
            raise Error(f"The target {text!r} has no token. Pass one word, such as ' Paris'.")
        pieces = spelled(self.tokenizer, [[token] for token in ids])
        if len(ids) > 1:
            fix = f"Explain its first, target={pieces[0]!r}."
            if not text[0].isspace() and len(self._ids(f" {text}")) == 1:
                fix = f"A word begins with its space here: pass target={' ' + text!r}."
            raise Error(f"The target {text!r} is {len(ids)} tokens, {pieces}, and the model predicts one. {fix}")
        if pieces[0].lower() in ("[unk]", "<unk>") and text != pieces[0]:
            raise Error(f"The target {text!r} is not in the model's vocabulary. Pass one of its tokens.")
        return ids[0]

    def names_of(self, ids: np.ndarray) -> list[str] | None:
        """Return the text of each token, or None if one of the classes is no token."""
        if ids.min() < 0 or ids.max() >= self.tokenizer.vocabulary_size():
            return None
        distinct, places = np.unique(ids, return_inverse=True)
        texts = spelled(self.tokenizer, distinct[:, None].tolist())
        return [texts[place] for place in places]

    def _ids(self, text: str) -> list[int]:
        # A word that is spelled with its space must not get a second one from a tokenizer that adds its own.
        adds_space = getattr(self.tokenizer, "add_prefix_space", False)
        return np.ravel(self.tokenizer(text.removeprefix(" ") if adds_space else text)).tolist()


def vocabulary_of(model: keras.Layer, output: OutputSpec) -> Vocabulary | None:
    """Return the vocabulary of a keras-hub model whose output has a class for each token."""
    tokenizer = getattr(preprocessor_of(model), "tokenizer", None)
    if tokenizer is None or len(output.shape) != 3 or output.meaning.head != "multiclass":
        return None
    return Vocabulary(tokenizer) if (output.units or 0) >= tokenizer.vocabulary_size() else None


def with_token_ids(objective: Objective, vocabulary: Vocabulary | None) -> Objective:
    """Return the objective with a class in the place of each target that is given as a token's text."""
    asked = unplaced(objective)
    if not isinstance(asked, Class) or np.asarray(asked.target).dtype.kind != "U":
        return objective
    texts = asked.target.ravel().tolist()
    if vocabulary is None:
        raise Error(
            f"target is {texts[0]!r:.60}, but only the classes of a keras-hub language model that has its tokenizer "
            "have names. Pass whole numbers: one, or a list of them."
        )
    ids = {text: vocabulary.id_of(text) for text in dict.fromkeys(texts)}
    return with_target(objective, np.array([ids[text] for text in texts], np.int32).reshape(asked.target.shape))
