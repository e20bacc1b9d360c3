import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from lrp._io.samples.formats.images import resize_method

from ..examples import GREY, RGB
from ..reading import assert_reads_as, read, refusal


def test_every_kind_of_image_arrives_as_0_to_255():
    grey = np.dstack([GREY] * 3)
    palette = Image.fromarray(np.arange(24, dtype="uint8").reshape(4, 6))
    palette.putpalette(RGB.tobytes())
    cmyk = Image.frombytes("CMYK", (6, 4), np.dstack([255 - RGB, 0 * GREY]).tobytes())
    cases = {
        "rgb.PNG": (Image.fromarray(RGB), RGB),
        "rgb.bmp": (Image.fromarray(RGB), RGB),
        "grey.png": (Image.fromarray(GREY), grey),
        "bits.png": (Image.fromarray(GREY > 99), (grey > 99) * 255),
        "alpha.png": (Image.fromarray(np.dstack([RGB, GREY])), RGB),
        "grey_alpha.png": (Image.fromarray(RGB[..., :2]), grey),
        "palette.gif": (palette, RGB),
        "cmyk.Tif": (cmyk, RGB),
        **{f"deep.{kind}": (Image.fromarray(GREY.astype("uint16") * 257), grey) for kind in ("png", "tiff", "pgm")},
    }
    for name, (image, expected) in cases.items():
        image.save(name)
        assert_reads_as(name, [expected])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_reads_the_same_however_it_is_laid_out(orientation):
    random = np.random.default_rng(orientation)
    (shown := Image.fromarray(RGB)).getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(shown))
    for dtype, scale in ("uint8", 1), ("<u2", 257), (">u2", 257):
        for stored, expected, options in [
            (RGB, upright, {"photometric": "rgb"}),
            (RGB.transpose(2, 0, 1), upright, {"photometric": "rgb", "planarconfig": "separate"}),
            (GREY, upright[..., :1], {"photometric": "minisblack"}),
            (255 - GREY, upright[..., :1], {"photometric": "miniswhite"}),
        ]:
            options |= {"compression": random.choice([None, "lzw", "zlib"]), "bigtiff": random.random() < 0.5}
            values = (stored.astype(int) * scale).astype(dtype)
            tifffile.imwrite("a.tif", values, extratags=[(274, "H", 1, orientation, True)], **options)
            assert_reads_as("a.tif", [expected])


def test_an_avif_is_an_image():
    Image.new("RGB", (6, 4), (200, 100, 50)).save("a.avif", quality=100)
    np.testing.assert_allclose(read(".", (4, 6, 3)), np.broadcast_to([200, 100, 50], (1, 4, 6, 3)), atol=3)


@pytest.mark.parametrize("resize", [None, "antialias"])
def test_an_image_is_turned_upright_and_fitted_to_the_model(resize):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    turned = "turned.png" if resize else "turned.webp"  # Keras's loader reads a PNG, and leaves it on its side
    Image.fromarray(RGB).save(turned, exif=exif, lossless=True)
    assert_reads_as(turned, [np.rot90(RGB, -1)], (None, None, 3), resize=resize)
    assert_reads_as(turned, [np.rot90(RGB, -1).transpose(2, 0, 1)], resize=resize)
    Image.new("RGB", (50, 30), (200, 100, 50)).save("flat.png")
    flat = np.broadcast_to([200, 100, 50], (1, 5, 7, 3))
    assert_reads_as("flat.png", flat, resize=resize)
    assert_reads_as("flat.png", flat, (None, None, 3), size=(5, 7), resize=resize)
    assert_reads_as("flat.png", np.full((1, 5, 7, 1), 124), resize=resize)  # 0.299 red + 0.587 green + 0.114 blue
    assert_reads_as("flat.png", np.full((1, 5, 7), 124), resize=resize)


def packed_tiff(rows, width, depths, order):
    """A file with these rows of packed bytes, each in a strip of its own."""
    size, count, colours = len(rows[0]), len(rows), len(depths)
    at = 8 + size * count
    lists = struct.pack(f"{order}3H{2 * count}I", *(depths * 3)[:3], *range(8, at, size), *[size] * count)
    shorts = {256: width, 257: count, 259: 1, 262: 2 if colours == 3 else 1, 277: colours, 278: 1, 258: depths[0]}
    tags = {tag: struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in shorts.items()}
    arrays = [(273, 4, count, at + 6), (279, 4, count, at + 6 + 4 * count), (258, 3, 3, at)][: 2 + (colours == 3)]
    tags |= {entry[0]: struct.pack(f"{order}HHII", *entry) for entry in arrays}
    directory = struct.pack(f"{order}H", len(tags)) + b"".join(tags[tag] for tag in sorted(tags)) + bytes(4)
    start = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, at + len(lists))
    return start + b"".join(rows) + lists + directory


@pytest.mark.parametrize("order", "<>")
def test_packed_bits_run_from_0_to_255_unless_their_depths_differ(order):
    random = np.random.default_rng(0)
    for depths in [(depth,) * colours for depth in (2, 4, 5, 10, 12, 14) for colours in (1, 3)]:
        values = random.integers(0, 2 ** depths[0], (2, 5, len(depths)))
        bits = values[..., None] >> np.arange(depths[0])[::-1] & 1  # the highest first, in either byte order
        Path("a.tif").write_bytes(packed_tiff([np.packbits(row).tobytes() for row in bits], 5, depths, order))
        np.testing.assert_allclose(read("a.tif", values.shape)[0], values * 255 / (2 ** depths[0] - 1), atol=0.5)
    Path("a.tif").write_bytes(packed_tiff([random.bytes(10)] * 2, 5, (5, 6, 5), order))
    assert "packed into 5-6-5 bits" in refusal("a.tif", (2, 5, 3))


def test_images_that_cannot_be_used_say_why():
    image = Image.fromarray(RGB)
    image.save("whole.png")
    whole = Path("whole.png").read_bytes()
    image.save("stack.tif", save_all=True, append_images=[image])
    Image.fromarray(GREY.astype("float32")).save("float.tif")
    tifffile.imwrite("signed.tif", GREY.astype("int8"))
    tifffile.imwrite("bands.tif", np.dstack([RGB, RGB]), photometric="minisblack", planarconfig="contig")
    Path("cut.png").write_bytes(whole[:70])
    Image.fromarray(RGB).resize((60, 40)).save("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:-100])
    Path("text.jpg").write_text("not an image")
    for side in (9_000, 60_000):
        header = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
        Path(f"{side}.png").write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    messages = {"stack.tif": "several frames", "float.tif": "no set range", "cut.png": "truncated"}
    messages |= {"text.jpg": "not an image", "9000.png": "80 megapixels", "60000.png": "80 megapixels"}
    messages |= {"signed.tif": "no set range", "bands.tif": "6 bands", "cut.jpg": "truncated"}
    for name, message in messages.items():
        assert message in refusal(name, (4, 6, 3))
    assert "no image's" in refusal("whole.png", (72,))


@pytest.mark.parametrize(("channels", "mode"), [(1, "grayscale"), (3, "rgb"), (4, "rgba")])
def test_images_can_be_read_as_keras_loaders_read_them(channels, mode):
    import keras

    random, exif = np.random.default_rng(channels), Image.Exif()
    exif[0x0112] = 6
    Path("in").mkdir()
    Image.fromarray(random.integers(0, 256, (23, 31, 4), "uint8")).save("in/alpha.png", exif=exif)
    Image.fromarray(random.integers(0, 2**16, (5, 40), "uint16")).save("in/deep.png")
    Image.fromarray(random.integers(0, 256, (23, 31, 3), "uint8")).quantize().save("in/palette.png")
    if channels < 4:  # TensorFlow gives a JPEG no alpha
        Image.fromarray(random.integers(0, 256, (40, 30, 3), "uint8")).save("in/turned.jpg", exif=exif)
    for method in (None, "bicubic"):
        ending, options = (f":{method}", {"interpolation": method}) if method else ("", {})
        loaded = (keras.utils.load_img(path, mode, (9, 12), **options) for path in sorted(Path("in").iterdir()))
        assert_reads_as("in", list(map(keras.utils.img_to_array, loaded)), resize=resize_method("load_img" + ending))
        data = keras.utils.image_dataset_from_directory(
            "in", None, color_mode=mode, image_size=(9, 12), shuffle=False, **options
        )
        assert_reads_as("in", next(iter(data)), resize=resize_method("image_dataset" + ending))
        if method is None:
            assert_reads_as("in", next(iter(data)))


def test_an_image_that_the_loader_cannot_read_is_resized_as_one_that_it_can():
    for name in ("a.png", "a.tif", "a.bmp", "a.ppm", "a.webp"):
        Image.fromarray(RGB).save(name, lossless=True)
        assert_reads_as(name, read("a.png", (3, 2, 3)))
