"""Strings through the preprocessors of tiny keras-hub models."""

import io

import numpy as np
import pytest

import lrp
from tests.support.tiny import assert_same

pytestmark = pytest.mark.slow
models = pytest.importorskip("keras_hub").models

SMALL = {"num_layers": 1, "hidden_dim": 8, "intermediate_dim": 8}
HEADS = {"num_query_heads": 2, "num_key_value_heads": 1}


def sentence_pieces(*symbols, **options):
    """A tokenizer's model, with a piece for each letter and each symbol."""
    import sentencepiece

    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["good bad film fun"]),
        model_writer=proto,
        model_type="char",
        normalization_rule_name="identity",
        user_defined_symbols=list(symbols),
        minloglevel=2,
        **{"pad_id": 0, "unk_id": 1, "bos_id": 2, "eos_id": 3} | options,
    )
    return proto.getvalue()


def gemma(*symbols, **options):
    tokenizer = models.GemmaTokenizer(sentence_pieces(*symbols, bos_piece="<bos>", eos_piece="<eos>", **options))
    backbone = models.GemmaBackbone(tokenizer.vocabulary_size(), head_dim=4, **SMALL, **HEADS)
    return models.GemmaCausalLM(backbone, models.GemmaCausalLMPreprocessor(tokenizer, sequence_length=24))


def gpt2():
    """Byte pairs spell a line end as Ċ, a tab as ĉ, a carriage return as č, and a wide space as ãĢĢ."""
    pieces = ["<|endoftext|>", "a", "b", "c", "Ġ", "Ġa", "Ġb", "Ġc", *"ĊĉčãĢ"]
    tokenizer = models.GPT2Tokenizer({piece: at for at, piece in enumerate(pieces)}, ["Ġ a", "Ġ b", "Ġ c"])
    backbone = models.GPT2Backbone(len(pieces), 1, 2, 8, 16, max_sequence_length=16)
    return models.GPT2CausalLM(backbone, models.GPT2CausalLMPreprocessor(tokenizer, sequence_length=16))


def words_of(explanation):
    return [[word for word, _ in each if word.strip()] for each in explanation.words()]


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (gpt2, "ab\tc\rb\nca\u3000b"),
        (lambda: gemma("\n", "\n\n", "\t", "\u3000"), "bad\n\nfun\tgo\u3000on\nin"),
        (lambda: gemma(byte_fallback=True), "bad\r\nfun\tgo\u3000on"),
    ],
    ids=["byte pairs", "pieces", "bytes"],
)
def test_any_white_space_parts_words(make, text):
    (found,) = words_of(lrp.explain(make(), [text]))
    assert found[1:] == text.split()


def phi3():
    tokenizer = models.Phi3Tokenizer(sentence_pieces("<|end|>", eos_piece="<|endoftext|>"))
    backbone = models.Phi3Backbone(tokenizer.vocabulary_size(), **SMALL, **HEADS)
    return models.Phi3CausalLM(backbone, models.Phi3CausalLMPreprocessor(tokenizer, sequence_length=12))


@pytest.mark.parametrize(("token", "count"), [("<|end|>", 1), ("<|endoftext|>", 1), ("f", 3)])
def test_an_answer_stops_where_the_models_own_does(token, count):
    model = phi3()
    tokenizer, table = model.preprocessor.tokenizer, model.backbone.token_embedding
    always = tokenizer.token_to_id(token)
    table.embeddings.assign(table.embeddings + 5)
    table.reverse_embeddings.assign(np.ones((8, 1)) * np.eye(tokenizer.vocabulary_size())[always])
    assert list(lrp.Analyzer(model).explain_generation("fun", tokens=3).target) == [always] * count
    assert "make_generate_function" not in vars(model)


def test_weights_and_regions_go_with_strings():
    model, texts = gpt2(), ["a b c", "c a"]
    ids = {name: np.asarray(array) for name, array in model.preprocessor.generate_preprocess(texts).items()}
    weights = np.zeros((16, 13))
    weights[2, 5:7] = 1, -1
    region = np.arange(16) == [[3], [1]]
    for name, whole, short in ("weights", weights, weights[:4]), ("region", region, region[:, :4]):
        expected = lrp.explain(model, ids, **{name: whole}).relevance["token_ids"][:, :4]
        for given in whole, short:
            assert_same(lrp.explain(model, texts, **{name: given}).relevance, expected, 1e-3)
    compared = lrp.explain(model, texts, weights=weights[:4], background=["b b b b b"])
    assert_same(compared.score, (model(ids) * weights).numpy().sum((1, 2)), 1e-3)
    with pytest.raises(lrp.Error, match="The longest text has 4"):
        lrp.explain(model, texts, weights=weights[:3])


def fnet():
    tokenizer = models.FNetTokenizer(sentence_pieces("[MASK]", bos_piece="[CLS]", eos_piece="[SEP]"))
    backbone = models.FNetBackbone(tokenizer.vocabulary_size(), max_sequence_length=16, **SMALL)
    return models.FNetTextClassifier(backbone, 2, models.FNetTextClassifierPreprocessor(tokenizer, 16))


def esm():
    tokenizer = models.ESMTokenizer(["<pad>", "<cls>", "<eos>", "<unk>", "<mask>", "good", "film", "bad"])
    backbone = models.ESMBackbone(8, num_heads=2, max_sequence_length=16, **SMALL)
    return models.ESMProteinClassifier(backbone, 2, models.ESMProteinClassifierPreprocessor(tokenizer, 16))


@pytest.mark.parametrize("make", [fnet, esm])
def test_strings_go_into_a_model_without_a_padding_mask(make):
    model, texts = make(), ["good film", "bad"]
    explanation = lrp.explain(model, texts, 1)
    assert_same(explanation.score, model.predict(texts, verbose=0)[:, 1], 1e-3)
    assert [words[1] for words in words_of(explanation)] == ["good", "bad"]
    totals = [sum(value for _, value in each) for each in explanation.words()]
    assert_same(totals, explanation.relevance.sum(1), 1e-3)


def test_a_token_is_named_by_its_text():
    model = gpt2()
    named = lrp.explain(model, ["a b", "c a"], target=[" b", " c"])
    assert_same(named.relevance, lrp.explain(model, ["a b", "c a"], target=[6, 7]).relevance)
    assert named.target.tolist() == [6, 7]
    assert named[1].target_names == [" c"]
    texts = [text.get_text() for text in named[1].plot().findobj(lambda artist: hasattr(artist, "get_text"))]
    assert any("' c'" in text for text in texts)
    for target, message in [("ab", "is 2 tokens"), ("", "has no token")]:
        with pytest.raises(lrp.Error, match=message):
            lrp.explain(model, ["a b"], target=target)


@pytest.mark.parametrize("format", ["zarr", "npy"])
def test_an_export_takes_and_keeps_the_text_of_a_token(format, tmp_path):
    model = gpt2()
    texts = np.array(["a b", "c a"])
    for _ in range(2):
        maps = lrp.export(model, texts, tmp_path / "each", target=[" b", " c"], format=format)
    assert (maps.target.tolist(), maps[:].target_names) == ([6, 7], [" b", " c"])
    assert_same(maps[:].relevance, lrp.explain(model, list(texts), target=[6, 7]).relevance, 1e-4)
    with pytest.raises(lrp.Error, match="other targets"):
        lrp.export(model, texts, tmp_path / "each", target=[" b", " a"], format=format)
    maps = lrp.export(model, texts, tmp_path / "one", target=" c", format=format)
    assert (maps.attributes["explained"]["target"], maps[0].target_names) == (7, [" c"])
    assert "token &#39; c&#39;" in lrp.report(maps, tmp_path / "report.html").read_text(encoding="utf-8")
