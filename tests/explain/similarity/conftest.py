import pytest

from lrp._explain.similarity import pairs


@pytest.fixture
def by_parts(monkeypatch):
    """Fail a test in which the short way is not taken, or not trusted."""
    monkeypatch.setattr(pairs, "_unit_by_unit", lambda *_: pytest.fail("It went unit by unit."))
