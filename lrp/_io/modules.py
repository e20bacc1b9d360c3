"""Import a module that the user names."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from lrp._base.errors import Error
from lrp._base.urls import check_local


def import_module(name: str) -> ModuleType:
    """Import `package.module`, also from the current folder, or the file `path/to/module.py`."""
    check_local(name)
    is_file = name.endswith(".py")
    if is_file and not os.path.isfile(name):
        raise Error(f"There is no file {name}. Give the path of a Python file, or a module's name.")
    folder = str(Path(name).resolve().parent) if is_file else os.getcwd()
    sys.path.append(folder)
    try:
        importlib.invalidate_caches()
        return _import_file(Path(name).resolve()) if is_file else importlib.import_module(name)
    except Exception as error:
        raise Error(
            f"Importing {name} failed with {type(error).__name__}: {error}. "
            "Give a module that imports from the current folder, or the path of a Python file."
        ) from error
    finally:
        sys.path.remove(folder)


def _import_file(path: Path) -> ModuleType:
    """Import a Python file once, and without displacing another module of the same name."""
    namesake = sys.modules.get(path.stem)
    if namesake is not None and getattr(namesake, "__file__", None) == str(path):
        return namesake
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        raise ImportError("not a Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        if namesake is None:
            del sys.modules[path.stem]
        raise
    return module
