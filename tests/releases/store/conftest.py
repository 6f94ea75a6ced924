import pytest

from tests import lean


@pytest.fixture
def publish(publish, monkeypatch):
    lean.spare_great_expectations(monkeypatch)
    return publish
