"""Sound, from -1 to 1 as TensorFlow and librosa give it, and neither resampled nor mixed down."""

import io
import struct
from dataclasses import replace
from types import ModuleType

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._riff import plain_wav
from lrp._io.samples.remote import open_file, size_of
from lrp._io.samples.samples import File, Rows, check_size
from lrp._io.samples.spec import Spec


class Sound(File):
    title = "WAV"
    suffixes = (".wav",)

    @classmethod
    def check_installed(cls) -> None:
        _import_wavfile()

    @classmethod
    def misfit(cls, spec: Spec) -> str:
        return "sounds, which this model does not take" if spec.is_text or len(spec.shape or ()) > 2 else ""

    def open(self) -> None:
        if self.hints.sampling_rate is None:  # the others are compared with it as they are read
            self.hints = replace(self.hints, sampling_rate=self._decode()[0])

    def read(self, rows: range) -> Rows:
        values = self._decode()[1]
        if values.dtype.kind != "f":  # 8 bits are unsigned, and other depths fill their type from the top
            half = 2.0 ** (8 * values.itemsize - 1)
            values = values / half - (values.dtype.kind == "u")
        return Rows({self.spec.name: values[None]})

    def _decode(self) -> tuple[int, np.ndarray]:
        check_size("The sound", [size_of(self.path)], 4)
        with open_file(self.path) as stream:
            content = stream.read()
        try:
            rate, values = _import_wavfile().read(io.BytesIO(plain_wav(content)))
        except (ValueError, struct.error) as error:
            raise Error(f"The sound cannot be read ({error}). Save it as an uncompressed WAV file.") from error
        self._check_rate(rate)
        return rate, values

    def _check_rate(self, rate: int) -> None:
        stated = dict(self.spec.sampling_rates)
        if stated and rate not in stated.values():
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


def _import_wavfile() -> ModuleType:
    try:
        from scipy.io import wavfile
    except ImportError as error:
        raise Error("WAV files need SciPy. Install lrp with its extra `wav`, or: pip install scipy") from error
    return wavfile
