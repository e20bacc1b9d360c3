"""This program ends with status 0 only if its input is a function's bytecode for this version of Python.

Bytecode names no version, and merely looking at that of another one can crash the interpreter. So this runs in a
process of its own, and needs only the standard library. It never calls the function.
"""

import dis
import itertools
import marshal
import sys
from types import CodeType

_BEFORE_RESUME = ("MAKE_CELL", "COPY_FREE_VARS", "EXTENDED_ARG", "RETURN_GENERATOR", "POP_TOP")
_ENDINGS = ("RETURN_", "RERAISE", "RAISE_", "JUMP_")


def is_native(code: CodeType, stored: bytes) -> bool:
    """Tell whether the instructions are laid out as this version's compiler does it.

    Versions number their instructions differently, and leave different numbers of empty slots (caches) after them.
    """
    # Python empties the slots that it expects, so the bytes change if instructions were there instead.
    if code.co_code not in stored:
        return False
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    if any(name == "CACHE" or name not in dis.opmap for name in names):
        return False
    first = next(itertools.dropwhile(lambda name: name in _BEFORE_RESUME, names))
    if first != "RESUME" or not names[-1].startswith(_ENDINGS):
        return False
    return all(is_native(inner, stored) for inner in code.co_consts if isinstance(inner, CodeType))


if __name__ == "__main__":
    stored = sys.stdin.buffer.read()
    sys.exit(0 if is_native(marshal.loads(stored), stored) else 1)
