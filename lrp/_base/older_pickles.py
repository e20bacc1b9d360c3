"""A pickle names the module of each class in it. These aliases let the pickles of earlier releases find theirs."""

import sys
from importlib import import_module
from types import ModuleType

# From a module's name in an earlier release to the module that has its classes now.
_MOVED = {
    "lrp._explanation": "lrp._results",
    "lrp._ledger": "lrp._results",
    "lrp.rules._linear": "lrp.rules",
    # An explanation that was read from an export holds that export's rules. A pickled `Maps` is not opened.
    "lrp._export.maps": "lrp._io.store.maps",
    "lrp._store": "lrp._io.store",
    "lrp._store.maps": "lrp._io.store.maps",
    "lrp._plan": "lrp._engine.plan",
    "lrp._plan.plan": "lrp._engine.plan.plan",
}


class _Alias(ModuleType):
    """A module that stands for another one, which it imports only when one of its classes is asked for."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # tools that look through all modules must not start TensorFlow
            raise AttributeError(name)
        return getattr(import_module(_MOVED[self.__name__]), name)


def add_aliases() -> None:
    for old_name in _MOVED:
        sys.modules[old_name] = _Alias(old_name)
