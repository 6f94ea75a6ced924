import socket

import pytest

from tests.competition.conftest import published as published


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_):
        raise AssertionError("a reader of local files tried the network")

    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.fixture
def load_dataset(offline, datasets, tmp_path):
    return lambda folder: datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))


@pytest.fixture
def croissant(offline):
    import mlcroissant

    return lambda folder: mlcroissant.Dataset(folder / "croissant.json")
