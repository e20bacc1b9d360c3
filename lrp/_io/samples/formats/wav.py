"""Read WAV files with values from -1 to 1, as TensorFlow and librosa do, and neither resample nor mix them down."""

import io
import struct
from dataclasses import replace

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._wav_header import plain_wav
from lrp._io.samples.origins import File, Rows, check_size
from lrp._io.samples.remote import open_file, size_of
from lrp._io.samples.spec import Spec


class WavFile(File):
    """A WavFile reads one sound."""

    title = "WAV"
    suffixes = (".wav",)

    @classmethod
    def misfit(cls, spec: Spec) -> str:
        return "sounds, which this model does not take" if spec.is_text or len(spec.shape or ()) > 2 else ""

    def open(self) -> None:
        if self.hints.sampling_rate is None:  # so this is the first sound, with which the others are compared
            rate, _ = self._decode()
            self.hints = replace(self.hints, sampling_rate=rate)

    def read(self, rows: range) -> Rows:
        _, values = self._decode()
        return Rows({self.spec.name: _as_floats(values)[None]})

    def _decode(self) -> tuple[int, np.ndarray]:
        """Return the sampling rate, and the values as they are stored."""
        from scipy.io import wavfile  # which is slow to import

        check_size("The sound", [size_of(self.path)], item_bytes=4)
        with open_file(self.path) as stream:
            content = stream.read()
        try:
            rate, values = wavfile.read(io.BytesIO(plain_wav(content)))
        except (ValueError, struct.error) as error:
            raise Error(f"The sound cannot be read ({error}). Save it as an uncompressed WAV file.") from error
        self._check_rate(rate)
        return rate, values

    def _check_rate(self, rate: int) -> None:
        """Refuse a sampling rate that the model's layers are not made for, or that the first sound does not have."""
        rate_by_layer = dict(self.spec.sampling_rates)
        if rate_by_layer and rate not in rate_by_layer.values():
            layer, wanted = self.spec.sampling_rates[0]
            raise Error(
                f"The sound is sampled at {rate} Hz, and the model's layer '{layer}' is made for {wanted} Hz. "
                "Resample it; or, if the model was trained at this rate all the same, give the sounds as arrays."
            )
        if self.hints.sampling_rate not in (None, rate):
            raise Error(
                f"The sound is sampled at {rate} Hz, and the first one at {self.hints.sampling_rate} Hz. "
                "Resample all of them to the model's rate."
            )


def _as_floats(values: np.ndarray) -> np.ndarray:
    """Scale whole numbers to the range from -1 to 1. Floats stay as they are."""
    if values.dtype.kind == "f":
        return values
    # Each depth fills its type from the top, so the type alone tells the range.
    scaled = values / 2.0 ** (8 * values.itemsize - 1)
    if values.dtype.kind == "u":  # 8 bits are unsigned
        return scaled - 1
    return scaled
