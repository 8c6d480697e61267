import pytest

from ptolab import costs


@pytest.fixture
def all_in_l2(monkeypatch):
    """Makes HBM as fast as L2, so that every load of a tile takes the same time."""
    monkeypatch.setattr(costs, "hbm_rate", lambda target: costs.Figure("HBM", 10**9, "bytes a cycle", "a test"))
