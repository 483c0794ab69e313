import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from earmark import Classifier, Settings
from earmark.datasets.manifest import read_manifest
from tests.support.daemon import Daemon
from tests.support.needs import CORPUS, need


@pytest.fixture(scope="session")
def corpus():
    """The `dev` clips of the recordings that lie beside the checkout."""
    need((CORPUS / "manifest.csv").exists(), f"real recordings in {CORPUS} (or set TEST_CORPUS)")
    return [clip for clip in read_manifest(CORPUS / "manifest.csv") if clip.split == "dev"]


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """With default settings, and nobody enrolled. The first use on a machine downloads Whisper."""
    return Classifier(Settings(data_dir=tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def daemon(classifier):
    """One with default settings and no source, for tests that leave it as they found it."""
    with Daemon() as running:
        yield running
