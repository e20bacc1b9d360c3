"""Check and repair the sizes in a WAV file's header.

SciPy trusts them even where the file is cut off, or was written to a pipe.
"""

import struct

from lrp._base.errors import Error

_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">"}
# A program that writes to a pipe cannot go back to fill in the sizes, and leaves 0 or one of these.
_PLACEHOLDERS = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 2**64 - 1)
_CUT_OFF = "The file is shorter than its header says. Copy or save it again."


def plain_wav(content: bytes) -> bytes:
    """Return the same sound as a WAV file that has only its format and its samples, with their true sizes.

    Raises an `Error` if samples are missing, and a `ValueError` or `struct.error` if this is no WAV file.
    """
    order = _BYTE_ORDERS.get(content[:4])
    if order is None or content[8:12] != b"WAVE":
        raise ValueError("it does not begin as a WAV file does")
    chunks, start, size = _find_samples(content, order)
    if b"fmt " not in chunks:
        raise ValueError("it does not say what format its samples have")
    (file_size,) = struct.unpack_from(f"{order}I", content, 4)
    if content.startswith(b"RF64"):  # which keeps its sizes apart, in 64 bits
        file_size, size = struct.unpack_from("<QQ", chunks.get(b"ds64", b""))
    channels, frame_bytes = struct.unpack_from(f"{order}2xH8xH", chunks[b"fmt "])
    if not 0 < channels <= frame_bytes:
        raise ValueError(f"its header gives {channels} channels in {frame_bytes} bytes")

    is_empty = size == 0 and start < 8 + file_size <= len(content)  # other chunks follow, and are no samples
    if _is_placeholder(size, frame_bytes) and not is_empty:
        size = _size_to_end(len(content) - start, frame_bytes)
    elif start + size > len(content):
        raise Error(_CUT_OFF)
    body = b"WAVE" + _chunk(b"fmt ", chunks[b"fmt "], order) + _chunk(b"data", content[start : start + size], order)
    return _chunk(b"RIFF" if order == "<" else b"RIFX", body, order)


def _find_samples(content: bytes, order: str) -> tuple[dict[bytes, bytes], int, int]:
    """Return the chunks before the samples by their names, where the samples start, and their size in the header."""
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start + 8 <= len(content):
        name, size = struct.unpack_from(f"{order}4sI", content, start)
        start += 8
        if name == b"data":
            return chunks, start, size
        chunks[name] = content[start : start + size]
        start += size + size % 2
    raise Error(_CUT_OFF)


def _is_placeholder(size: int, frame_bytes: int) -> bool:
    """Tell whether this size stands for an unknown one. It may have been rounded down to whole frames."""
    rounded_down = [placeholder - placeholder % frame_bytes for placeholder in _PLACEHOLDERS]
    return size == 0 or size in _PLACEHOLDERS or size in rounded_down


def _size_to_end(available: int, frame_bytes: int) -> int:
    """Return the size of samples that run to the file's end, without the byte that pads an odd size."""
    size = available - available % frame_bytes
    if available not in (size, size + size % 2):
        raise Error("The file ends in the middle of a sample. Copy or save it again.")
    return size


def _chunk(name: bytes, content: bytes, order: str) -> bytes:
    """Return a chunk of a WAV file: its name, its size, and its content, padded to an even length."""
    padding = bytes(len(content) % 2)
    return struct.pack(f"{order}4sI", name, len(content)) + content + padding
