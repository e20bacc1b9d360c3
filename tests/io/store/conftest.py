from tests.export.conftest import _in_an_empty_folder, analyzer, expected, x

__all__ = ["_in_an_empty_folder", "analyzer", "expected", "x"]
