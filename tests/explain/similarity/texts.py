"""A model of texts in which it is known which words match."""

import numpy as np
from keras import layers

from tests.support.tiny import batch, chain

WORDS = ["cat", "kitten", "sleeps", "naps", "red"]
MEANINGS = np.eye(8, dtype="float32")[[0, 0, 1, 1, 2]] * batch(2, 3, 1, 2, 1)[:, None]


def bag_of_meanings(**options):
    table = np.vstack([np.full((2, 8), 5), MEANINGS])  # padding would match everything if it were not masked
    words = layers.TextVectorization(vocabulary=WORDS, **options)
    embedding = layers.Embedding(7, 8, mask_zero=True, weights=[table])
    return chain((), words, embedding, layers.GlobalAveragePooling1D(), dtype="string")
