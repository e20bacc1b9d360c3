from pathlib import Path

import pytest

from ..reading import read, refusal


def test_a_text_file_is_one_sample():
    Path("a.txt").write_bytes("1,2\r\ngrün\r\n".encode("utf-8-sig"))
    assert read("a.txt", (), "object") == ["1,2\ngrün"]


@pytest.mark.parametrize(("content", "message"), [(b"gr\xfcn", "UTF-8"), (b"a\0b\0", "UTF-8"), (b"\n", "empty")])
def test_what_is_no_text_fails(content, message):
    Path("a.txt").write_bytes(content)
    assert message in refusal("a.txt", (), dtype="object")
