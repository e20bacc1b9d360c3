"""What the model is given of image and sound files."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from scipy.io import wavfile

import lrp
from lrp._export.scaling import family_of
from lrp._io.samples.preprocessing import SCALINGS

from .models import seeded, snapshot
from .released import make

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), "uint8")


def on_a_backbone(*before):
    """A user's model around the first layers of MobileNet, under their names."""
    first = [layers.Conv2D(2, 3, name="conv1"), layers.DepthwiseConv2D(3, name="conv_dw_1")]
    backbone = keras.Sequential([*first, layers.Conv2D(2, 1, name="conv_pw_1")], name="features")
    return seeded(keras.Sequential([keras.Input((8, 8, 3)), *before, backbone, layers.Flatten(), layers.Dense(3)]))


@pytest.fixture
def photo():
    Image.fromarray(PIXELS[0]).save("a.png")
    return "a.png"


def test_a_pretrained_family_gets_raw_pixels_only_on_request(photo):
    analyzer = lrp.Analyzer(on_a_backbone(layers.RandomFlip(), layers.Resizing(6, 6)))
    np.save("bytes.npy", PIXELS)
    for inputs, options in (photo, {"top": 2}), ("bytes.npy", {}), (PIXELS / 127.5 - 1, {"baseline": photo}):
        with pytest.raises(lrp.Error, match="Keras's MobileNet.*most likely --preprocess signed"):
            lrp.export(analyzer, inputs, "maps", **options)
    np.testing.assert_array_equal(lrp.export(analyzer, photo, "maps", preprocess="none")[0].inputs, PIXELS)


@pytest.mark.parametrize("family", [keras.applications.mobilenet, keras.applications.resnet])
def test_a_model_that_scales_by_itself_needs_no_choice_and_warns_of_a_second_scaling(photo, family):
    analyzer = lrp.Analyzer(on_a_backbone(layers.Lambda(family.preprocess_input)))
    np.testing.assert_array_equal(lrp.export(analyzer, photo, "maps")[0].inputs, PIXELS)
    with pytest.warns(UserWarning, match="scales its input already"):
        lrp.export(analyzer, photo, "twice", preprocess="signed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    "VGG16 ResNet50 ResNet50V2 DenseNet121 MobileNet MobileNetV2 InceptionV3 InceptionResNetV2 Xception NASNetMobile".split(),  # noqa: SIM905, E501
)
def test_the_suggested_scaling_is_that_of_preprocess_input(name):
    build = getattr(keras.applications, name)
    scale = getattr(keras.applications, build.__module__.rpartition(".")[2]).preprocess_input
    family = family_of(build(weights=None, input_shape=(75, 75, 3), include_top=False, name="renamed"))
    pixels = PIXELS.astype("float32")
    np.testing.assert_allclose(SCALINGS[family.scaling][1](pixels), scale(pixels.copy()), atol=1e-5)


@pytest.mark.slow
def test_a_family_that_can_scale_by_itself_is_refused_only_without_that(photo):
    build = keras.applications.MobileNetV3Small
    options = {"weights": None, "input_shape": (32, 32, 3), "classes": 3}
    assert lrp.export(build(**options), photo, "maps").done.all()
    build(include_preprocessing=False, **options).save("model.keras")
    with pytest.raises(lrp.Error, match="no layer scales them"):
        lrp.export("model.keras", photo, "unscaled")


def test_a_store_of_the_old_resizing_opens_and_goes_on_only_with_that():
    shutil.copytree(Path(make.__file__).parent / "images.zarr", "maps")
    make.save_images(3)
    analyzer, before = lrp.Analyzer(make.model(), lrp.rules.Z()), snapshot("maps")
    resized = [Image.open(f"photos/{number}.png").resize((2, 2), Image.Resampling.BILINEAR) for number in range(3)]
    with pytest.raises(lrp.Error, match="antialias, and now image_dataset"):
        lrp.export(analyzer, "photos", "maps")
    assert snapshot("maps") == before
    np.testing.assert_array_equal(lrp.load("maps")[:].inputs, np.stack(resized[:2]))
    maps = lrp.export(analyzer, "photos", "maps", resize="antialias")
    np.testing.assert_array_equal(maps[:].inputs, np.stack(resized))


def test_a_sound_must_have_the_rate_that_the_model_states():
    mel = layers.MelSpectrogram(64, 64, sampling_rate=8000, num_mel_bins=4, name="mel")
    front = keras.Sequential([mel, layers.Flatten()])
    analyzer = lrp.Analyzer(keras.Sequential([keras.Input((256,)), front, layers.Dense(2)]))
    sound = np.random.default_rng(0).normal(0, 0.2, 256).astype("float32")
    wavfile.write("1.wav", 16000, sound)
    wavfile.write("2.wav", 8000, sound)
    message = "16000 Hz, and the model's layer 'mel' is made for 8000 Hz"
    with pytest.warns(UserWarning, match=message):
        assert lrp.export(analyzer, "*.wav", "maps").done.tolist() == [False, True]
    with pytest.raises(lrp.Error, match=message):
        lrp.export(analyzer, sound[None], "other", baseline="1.wav")
