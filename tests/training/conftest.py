import os

import pytest

from earmark_training.custom.workspace import Workspace


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """Commands run in this process, and must meet neither the developer's settings nor their cache."""
    for name in [name for name in os.environ if name.startswith("EARMARK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("EARMARK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.toml").touch()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "cache", 1)
