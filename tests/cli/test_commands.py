import json
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile
from typer.testing import CliRunner

import lrp
from lrp._cli import app
from lrp.plot._files import write_png
from tests.export.models import assert_same, image_model, seeded

from .processes import environment, run


def invoke(command):
    """In this process, which has TensorFlow already."""
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.fixture
def photos(x):
    for index, name in enumerate(["in/cat.png", "in/more/cat.PNG"]):
        Path(name).parent.mkdir()
        Image.fromarray(x[index].astype("uint8")).save(name)
    Path("in/more/torn.jpg").write_text("?")


def test_a_json_file_is_explained_with_its_weights(analyzer, x):
    Path("model.json").write_text(analyzer.model.to_json())
    analyzer.model.save_weights("model.weights.h5")
    np.save("two.npy", x[:2])
    assert invoke("export model.json two.npy --weights model.weights.h5 --out maps").exit_code == 0
    np.testing.assert_allclose(lrp.load("maps").score, analyzer.explain(x[:2]).score, rtol=1e-5)


@pytest.mark.thorough
def test_an_autoencoders_error_is_a_target_and_a_word_is_none():
    model = seeded(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2), keras.layers.Dense(4)]))
    model.save("autoencoder.keras")
    x = np.float32([1, -2, 3, 0.5])
    np.save("one.npy", x)
    error = np.mean((x - model(x[None]).numpy()) ** 2)
    assert invoke("export autoencoder.keras one.npy --out maps --target reconstruction-error").exit_code == 0
    np.testing.assert_allclose(lrp.load("maps").score, [error], rtol=1e-4)
    printed = invoke("explain autoencoder.keras one.npy --target reconstruction-error").output
    assert float(re.search(r"one.npy: score (\S+), base", printed)[1]) == pytest.approx(error, rel=1e-4)
    refused = invoke("explain autoencoder.keras one.npy --target cat")
    assert (refused.exit_code, "neither a class's index nor a file" in refused.output) == (2, True)


MISTAKES = {
    "--help": (0, "export"),
    "export --help": (0, "--preprocess"),
    "--version": (0, lrp.__version__),
    "export model.keras x.npy": (2, "Missing option"),
    "export model.keras x.npy --out o --format tiff": (2, "tiff"),
    "export model.keras x.npy --out o --batch-size 0": (2, "--batch-size"),
    "export model.keras x.npy --out o --rules epsilon_minus": (2, "no preset or file"),
    "export model.keras x.npy --out o --target cats.csv": (2, "neither a class's index nor a file"),
    "export model.keras x.npy --out o --workers 2": (2, "--ray"),
    "export model.keras x.npy --out o --region lung": (2, "neither 'predicted' nor a file"),
    "export model.keras x.npy --out o --top 2 --target 1": (2, "Leave out --target"),
    "export model.keras x.npy --out .": (2, "There are inputs in"),
    "export model.keras missing --out o": (2, "There is no file or folder"),
    "export x.npy model.keras --out o": (2, "not a Keras model"),
    "explain model.keras x.npy --size big": (2, "480x640"),
    "explain model.keras x.npy --preprocess torch": (2, "imagenet"),
    "explain model.keras x.npy --head softmax": (2, "multilabel"),
    "report maps --storage-options anon": (2, "not JSON"),
    "inspect missing.keras": (2, "There is no file"),
}
SCRIPT = """
import json, sys
from typer.testing import CliRunner
from lrp._cli import app
results = [CliRunner().invoke(app, command.split(), catch_exceptions=False) for command in sys.argv[1:]]
print(json.dumps([["tensorflow" in sys.modules, result.exit_code, result.output] for result in results]))
"""


def test_help_and_mistakes_are_answered_without_tensorflow():
    command = [sys.executable, "-c", SCRIPT, *MISTAKES]
    results = json.loads(subprocess.check_output(command, env=environment(TERM="dumb", COLUMNS="120")))
    for (status, message), (tensorflow, found, output) in zip(MISTAKES.values(), results, strict=True):
        assert (tensorflow, found) == (False, status), output
        assert message in output
    assert not Path("o").exists()


@pytest.mark.usefixtures("photos")
@pytest.mark.thorough
def test_explain_prints_and_draws_with_no_display_and_no_noise(expected):
    Path("spy.py").write_text("import os\nprint('oneDNN', os.environ['TF_ENABLE_ONEDNN_OPTS'])")
    result = run("explain", "model.keras", "in", "--custom-objects", "spy")
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "in/more/torn.jpg: The file is not an image of a known format. Save it again as PNG or JPEG."
    ]
    assert "oneDNN 1" in result.stdout
    assert re.search("^Device: [CG]PU.*\nPreprocessing: none", result.stdout, re.M)
    sources, targets, scores, files = zip(
        *re.findall(r"(.+): class (\d+), score (\S+) -> (.+)", result.stdout), strict=True
    )
    assert sources == ("in/cat.png", "in/more/cat.PNG")
    assert list(map(int, targets)) == expected.target[:2].tolist()
    np.testing.assert_allclose(list(map(float, scores)), expected.score[:2], rtol=1e-4)
    assert len({Image.open(file).tobytes() for file in files}) == 2


@pytest.mark.slow
def test_the_users_choice_of_onednn_stands():
    Path("spy.py").write_text("import os\nprint('oneDNN', os.environ['TF_ENABLE_ONEDNN_OPTS'])")
    result = run("inspect", "model.keras", "--custom-objects", "spy", env=environment(TF_ENABLE_ONEDNN_OPTS="0"))
    assert (result.returncode, result.stderr, result.stdout.splitlines()[0]) == (0, "", "oneDNN 0")


@pytest.mark.usefixtures("photos")
def test_export_tells_how_it_went_by_its_status(analyzer, x):
    Path("labels.csv").write_text("file;label\nin/cat.png;2\nmore/cat.PNG;0\ntorn;1\n")
    command = "export model.keras in --out maps.zarr --target labels.csv --preprocess signed --no-inputs"
    result = invoke(command)
    assert result.exit_code == 1
    assert "Preprocessing: signed (x / 127.5 - 1)" in result.output
    assert re.search(r"3 of 3 samples, 1 failed, [\d.]+ samples/s, 0:00:00 left", result.output)
    assert "in/more/torn.jpg: The file is not an image" in result.output
    Image.fromarray(x[2].astype("uint8")).save("in/more/torn.jpg", "png")
    assert invoke(command).exit_code == 0
    maps = lrp.load("maps.zarr")
    assert_same(maps[:], analyzer.explain(x[:3] / 127.5 - 1, [2, 0, 1]))
    assert (maps.attributes["preprocessing"]["name"], maps[0].inputs) == ("signed", None)
    assert invoke(command + " --contrast").exit_code == 2


def test_inspect_prints_the_plan_which_export_takes_as_a_file(analyzer, x):
    plus = lrp.Analyzer(analyzer.model, "epsilon_plus")
    assert invoke("inspect model.keras --rules epsilon_plus").output.strip() == str(plus.plan())
    Path("rules.json").write_text(invoke("inspect model.keras --rules epsilon_plus --json").output, "utf-16")
    assert invoke("export model.keras x.npy --out maps --rules rules.json --target 1").exit_code == 0
    assert_same(lrp.load("maps")[:], plus.explain(x, 1))
    Path("rules.json").write_text("{")
    result = invoke("inspect model.keras --rules rules.json")
    assert (result.exit_code, "rules.json: The rules are not valid JSON" in result.output) == (2, True)


def test_inspect_works_where_the_model_does_not_know_its_size():
    image_model((None, None, 3)).save("any.keras")
    assert "CONV" in invoke("inspect any.keras").output
    assert "CONV" in invoke("inspect any.keras --shape 9x9x3").output


def test_inspect_lists_what_is_unsupported_and_runs_code_only_when_trusted():
    odd = keras.layers.Lambda(lambda x: __import__("tensorflow").math.cumulative_logsumexp(x, 1), name="odd")
    keras.Sequential([keras.Input((3,)), odd, keras.layers.Dense(2)]).save("odd.keras")
    result = invoke("inspect odd.keras")
    assert (result.exit_code, "--trust-model" in result.output) == (2, True)
    result = invoke("inspect odd.keras --trust-model")
    assert (result.exit_code, "odd" in result.output, "CumulativeLogsumexp" in result.output) == (2, True, True)


@pytest.mark.usefixtures("photos")
def test_the_summary_counts_what_is_no_sample_such_as_earlier_heatmaps(analyzer, x):
    Path("in/more/torn.jpg").rename("in/IMG_1.HEIC")
    write_png(analyzer.explain(x[:1]), "in/figure.png", max_samples=1)
    assert "HEIC" in invoke("explain model.keras in --out in/heatmaps").output
    output = invoke("export model.keras in --out maps").output
    assert re.search(r"(?s)image_dataset_from_directory.*2 of 2 samples are in maps.*HEIC.*earlier heatmaps: 3", output)
    with pytest.warns(UserWarning, match="earlier heatmaps: 3"):
        assert lrp.export(analyzer, "in", "maps").attributes["preprocessing"]["resize"] == "image_dataset:bilinear"


def test_head_says_that_a_linear_unit_is_a_logit():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.save("logit.keras")
    np.save("v.npy", [[-2.0], [3.0]])
    assert re.findall(r"class (\d)", invoke("explain logit.keras v.npy --head binary").output) == ["0", "1"]
    assert invoke("export logit.keras v.npy --out maps --head binary").exit_code == 0
    assert lrp.load("maps").target.tolist() == [0, 1]


def test_a_regression_is_printed_as_its_picture_is_titled():
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(2, kernel_initializer="ones")]).save("values.keras")
    np.save("v.npy", [3.0])
    assert "v.npy: score 3 ->" in invoke("explain values.keras v.npy --head regression --target 0").output
    assert "v.npy: output 1, score 3 ->" in invoke("explain values.keras v.npy --head regression --target 1").output


@pytest.mark.slow
def test_one_warning_does_not_hide_another(analyzer, x):
    bounded = lrp.Analyzer(analyzer.model, {lrp.FIRST: lrp.rules.ZB(0, 1)})
    Path("rules.json").write_text(bounded.plan().to_json())
    np.save("one.npy", x[0] + 1)
    with pytest.warns(UserWarning, match="bounds"):
        lrp.export(bounded, ["one.npy", "x.npy"], "maps")
    warnings = run("export", "model.keras", "x.npy", "--out", "maps", "--rules", "rules.json").stderr
    assert (warnings.count("outside ZB's bounds"), warnings.count("no longer among the inputs")) == (1, 1)


def test_a_table_goes_through_with_its_columns_named():
    model = seeded(keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]))
    model.save("table.keras")
    Path("t.csv").write_text("name;b;a\nAnn;1,5;2\nBo;3;-4,25\n")
    result = invoke("export table.keras t.csv --out maps")
    assert (result.exit_code, "--columns b,a" in result.output) == (2, True)
    assert "Columns: a, b" in invoke("export table.keras t.csv --out maps --columns a,b").output
    assert_same(lrp.load("maps")[:], lrp.explain(model, np.array([[2, 1.5], [-4.25, 3]])))


@pytest.mark.parametrize("name", ["convolutions", "recurrent", "hard_sigmoid", "nested", "two_inputs", "operations"])
@pytest.mark.slow
def test_a_keras2_model_can_be_exported(name):
    folder = Path(__file__).parents[1] / "io/models/keras2"
    with np.load(folder / "expected.npz") as saved:
        np.savez(
            "data.npz", **dict(zip("ab", (saved[key] for key in saved if key.startswith(f"{name}.x")), strict=False))
        )
        outputs = saved[f"{name}.y"]
    result = invoke(f"export {folder / name}.h5 data.npz --out maps")
    assert result.exit_code == 0, result.output
    assert lrp.load("maps").target.tolist() == outputs.argmax(1).tolist()
    if name != "convolutions":  # which ends in a softmax
        np.testing.assert_allclose(lrp.load("maps").score, outputs.max(1), rtol=1e-4, atol=1e-5)


def test_demo_says_where_its_picture_and_report_are():
    result = invoke("demo")
    (picture,) = Path().glob("*.png")
    (report,) = Path().glob("*.html")
    assert (result.exit_code, picture.name in result.output, report.name in result.output) == (0, True, True)


def test_references_and_ranks_come_from_the_command_line(analyzer, x):
    for name, rows in {"two": x[:2], "one": x[2], "more": x[3:5]}.items():
        np.save(f"{name}.npy", rows)
    result = invoke("export model.keras two.npy --out maps --top 2 --background one.npy --background more.npy")
    assert (result.exit_code, "4 of 4 maps" in result.output) == (0, True), result.output
    assert_same(lrp.load("maps")[::2], analyzer.explain(x[:2], background=x[2:5]))
    base = analyzer.explain(x[2:3], baseline=-1.5).base[0]
    assert f"base {base:.6g}"[:9] in invoke("explain model.keras one.npy --baseline -1.5").output


def test_sounds_of_another_rate_do_not_continue_an_export():
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save("model.keras")
    wavfile.write("a.wav", 8000, np.ones(4, "int16"))
    assert "8000 Hz" in invoke("export model.keras a.wav --out maps").output
    wavfile.write("b.wav", 16000, np.zeros(4, "int16"))
    result = invoke("export model.keras b.wav a.wav --out maps")
    assert (result.exit_code, "other preprocessing" in result.output) == (2, True), result.output


def test_a_text_and_a_row_of_named_columns_are_drawn():
    words = keras.layers.TextVectorization(vocabulary=["dull", "film"], output_mode="count")
    text, dose = keras.Input((), dtype="string", name="note"), keras.Input((1,), name="dose")
    keras.Model(text, keras.layers.Dense(2)(words(text))).save("text.keras")
    both = keras.layers.Dense(2)(keras.layers.Concatenate()([words(text), dose]))
    keras.Model([text, dose], both).save("table.keras")
    Path("a.txt").write_text("A dull film")
    Path("b.csv").write_text("dose,note\n2,dull film\n")
    for command in ("explain text.keras a.txt", "explain table.keras b.csv", "export table.keras b.csv --out maps"):
        result = invoke(command)
        assert result.exit_code == 0, result.output
    assert sorted(path.name for path in Path("heatmaps").iterdir()) == ["000000-a.png", "000000-b_0.png"]
    row = lrp.load("maps")[0]
    assert row.features == ["note", "dose"]
    np.testing.assert_allclose(row.relevance.sum(1), row.score, atol=1e-5)  # the biases are 0


AS_ON_WINDOWS = """
import os, sys, types
import lrp._cli, typer.core
typer.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
lrp._cli.main()
"""


def test_a_glob_reaches_the_command_whole_on_windows():
    Path("notes.md").touch()
    command = [sys.executable, "-c", AS_ON_WINDOWS, "export", "model.keras", "*.md", "--out", "o"]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert "files of other kinds" in result.stderr  # a file that was named would fail as a sample
