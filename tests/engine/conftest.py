from dataclasses import replace

import pytest

from earmark import Settings
from earmark.engine.engine import Engine
from earmark.engine.models import Models, load_first_model


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    models = Models.load(settings)
    models.language = load_first_model(settings)
    return models


@pytest.fixture
def engine(models):
    """A test may swap its models."""
    return Engine(replace(models), Settings(languages="en,es,fr"))
