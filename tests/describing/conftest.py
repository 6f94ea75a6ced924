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
def load_dataset(offline, tmp_path, monkeypatch):
    """Switched off by attribute: the hub's client is shared with tests that download a model."""
    import datasets
    import huggingface_hub.constants

    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return lambda folder: datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))


@pytest.fixture
def croissant(offline):
    import mlcroissant

    return lambda folder: mlcroissant.Dataset(folder / "croissant.json")
