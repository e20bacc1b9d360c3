import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

from ..reading import assert_reads_as, passed_over, read, refusal

VALUES = np.array([0, 0.5, -1, -0.25])


def save(path, width=2, rate=8000, channels=1):
    whole = (VALUES * 2 ** (8 * width - 1)).astype(int) + 128 * (width == 1)
    with wave.open(path, "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(b"".join(value.to_bytes(width, "little", signed=width > 1) for value in whole.tolist()))


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_every_depth_runs_from_minus_one_to_one(width):
    save("a.WAV", width)
    assert_reads_as("a.WAV", [VALUES])


def test_floats_and_channels_stay_as_they_are():
    wavfile.write("a.wav", 8000, 2 * VALUES.astype("float32"))
    assert_reads_as("a.wav", 2 * VALUES[None, :, None])
    save("b.wav", channels=2)
    assert_reads_as("b.wav", [VALUES.reshape(2, 2)])
    assert "has shape (2, 2)" in refusal("b.wav", (None, 1))


def test_another_sampling_rate_fails():
    save("1.wav")
    save("2.wav", rate=44100)
    save("3.wav")
    first, second, third = read(".", (4,))
    assert "44100 Hz, and the first one at 8000 Hz" in second
    np.testing.assert_array_equal([first, third], [VALUES, VALUES])


def with_sizes(content, whole, data):
    """The header that `wave` writes has the size of the file at byte 4, and that of the samples at byte 40."""
    return content[:4] + struct.pack("<I", whole) + content[8:40] + struct.pack("<I", data) + content[44:]


def as_rf64(content, whole, data):
    sizes = b"ds64" + struct.pack("<IQQQI", 28, whole, data, 0, 0)
    plain = with_sizes(content, 2**32 - 1, 2**32 - 1)
    return b"RF64" + plain[4:12] + sizes + plain[12:]


@pytest.mark.parametrize("width", [2, 3])
def test_a_sound_from_a_pipe_runs_to_the_end_of_its_file(width):
    save("a.wav", width)
    content, by_sox = Path("a.wav").read_bytes(), 0x7FFFF000 // width * width
    sizes = [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (by_sox + 36, by_sox)]
    for piped in [*(with_sizes(content, *each) for each in sizes), as_rf64(content, 0, 0)]:
        Path("a.wav").write_bytes(piped)
        assert_reads_as("a.wav", [VALUES])
        Path("a.wav").write_bytes(piped[:-1])
        assert "middle of a sample" in refusal("a.wav", (None,))


def test_missing_samples_are_noticed_in_every_kind_of_header():
    save("a.wav")
    content = Path("a.wav").read_bytes()
    big_endian = struct.pack(">4sI8sIHHIIHH4sI", b"RIFX", 44, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", 8)
    big_endian += (VALUES * 2**15).astype(">i2").tobytes()
    for whole in as_rf64(content, 80, 8), big_endian, with_sizes(content, 42, 8):
        Path("a.wav").write_bytes(whole)
        assert_reads_as("a.wav", [VALUES])
        Path("a.wav").write_bytes(whole[:-2])
        assert "shorter than its header" in refusal("a.wav", (None,))


def test_the_chunks_after_an_empty_sound_are_no_samples():
    save("a.wav")
    Path("a.wav").write_bytes(with_sizes(Path("a.wav").read_bytes()[:44], 48, 0) + b"LIST\4\0\0\0INFO")
    assert "has shape (0,)" in refusal("a.wav", (None,))


def test_damaged_files_fail_and_sounds_among_images_are_passed_over():
    save("a.wav")
    Path("cut.wav").write_bytes(Path("a.wav").read_bytes()[:-2])
    Path("other.wav").write_text("ID3, as an MP3 file starts")
    assert "shorter than its header" in refusal("cut.wav", (None,))
    assert "cannot be read" in refusal("other.wav", (None,))
    np.save("x.npy", np.ones((2, 2, 3)))
    assert "sounds, which this model does not take: 3" in str(passed_over(".", (2, 2, 3)))
