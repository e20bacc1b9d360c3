"""Read a text file as one sample, for a model that takes strings."""

import io

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.origins import File, Rows, check_size
from lrp._io.samples.remote import open_file, size_of

_NOT_TEXT = "The file is not text in UTF-8. Save it again in that encoding."


class TextFile(File):
    """A TextFile gives the model a whole file as one string."""

    dtype = np.dtype(object)

    def read(self, rows: range) -> Rows:
        check_size("The text", [size_of(self.path)], item_bytes=1)
        try:
            with io.TextIOWrapper(open_file(self.path), "utf-8-sig") as stream:
                text = stream.read().rstrip("\n")
        except UnicodeDecodeError as error:
            raise Error(_NOT_TEXT) from error
        if "\0" in text:
            raise Error(_NOT_TEXT)
        if not text.strip():
            raise Error("The file is empty. Leave it out.")
        return Rows({self.spec.name: np.array([text], object)})
