"""Time the pairs of two sentences with MiniLM, and check that they join planted synonyms.

    python benchmarks/similarity.py

The time is that of a whole later call on two strings of 16 tokens each. It is given in compiled forward passes of one
such sentence, which get token ids with no padding. It fails if a call takes more than 60 of those. It needs the
`notebooks` extra.
"""

import sys
import time

import keras_hub
import numpy as np
import tensorflow as tf

import lrp

MOST_PASSES = 60
TOKENS = 16
A = "A small cat is sleeping on the old sofa in the living room today"
B = "In the lounge a little kitten naps on the worn couch all day"
SYNONYMS = {
    "lawyer": "attorney",
    "mountain": "peak",
    "shop": "store",
    "rabbit": "bunny",
    "taxi": "cab",
    "forest": "woods",
    "stone": "rock",
    "gift": "present",
    "pupil": "student",
    "photo": "picture",
    "plane": "aircraft",
    "baby": "infant",
}
PLANTED_TEXTS = 20


def seconds(function, repeats):
    """Return the time of one call on the clock, and that of all threads together."""
    clock = time.perf_counter()
    processor = time.process_time()
    for _ in range(repeats):
        function()
    return np.array([time.perf_counter() - clock, time.process_time() - processor]) / repeats


def time_in_passes(model):
    ids = {name: array[:, :TOKENS] for name, array in model.preprocessor([A]).items()}
    forward = tf.function(model).get_concrete_function(ids)

    def explain():
        assert lrp.explain_similarity(model, [A], [B]).pairs.shape == (1, TOKENS, TOKENS)

    print(f"The first call, which traces and compiles: {seconds(explain, 1)[0]:.1f} s")
    explain()
    forward(ids)
    # They take turns, so that both meet the same load on the machine.
    rounds = np.array([[seconds(lambda: forward(ids), 20), seconds(explain, 1)] for _ in range(7)])
    one_pass, one_call = np.median(rounds, axis=0)
    passes = np.median(rounds[:, 1] / rounds[:, 0], axis=0)
    for place, name in enumerate(["On the clock", "In processor time"]):
        print(f"{name}: {one_call[place]:.2f} s, or {passes[place]:.0f} passes of {1000 * one_pass[place]:.1f} ms")
    return passes[0]


def check_planted_matches(model):
    """Put three words into one sentence, and their synonyms into another in a random order."""
    random = np.random.default_rng(0)
    planted = [random.choice(list(SYNONYMS), 3, replace=False).tolist() for _ in range(PLANTED_TEXTS)]
    a = ["the {} saw a {} near the {}".format(*words) for words in planted]
    b = ["there is a {}, one {} and some {}".format(*map(SYNONYMS.get, random.permutation(each))) for each in planted]
    found = lrp.explain_similarity(model, a, b)

    hits = 0
    shares = []
    for words, tokens_a, tokens_b, pairs in zip(planted, found.a.tokens, found.b.tokens, found.pairs, strict=True):
        rows = [tokens_a.index(word) for word in words]
        columns = [tokens_b.index(SYNONYMS[word]) for word in words]
        hits += (pairs[rows].argmax(axis=1) == columns).sum()
        shares.append(pairs[rows, columns].sum() / abs(pairs).sum())
    print(f"The strongest partner of a word is its synonym in {hits} of {3 * PLANTED_TEXTS} cases.")
    print(f"The three planted pairs, of {found.pairs[0].size}, hold {np.mean(shares):.0%} of the absolute relevance.")


def main():
    model = keras_hub.models.TextEmbedder.from_preset("hf://sentence-transformers/all-MiniLM-L6-v2")
    passes = time_in_passes(model)
    check_planted_matches(model)
    if passes > MOST_PASSES:
        sys.exit(f"A call takes more than {MOST_PASSES} forward passes.")


if __name__ == "__main__":
    main()
