"""Runs the test split through the engine with the finished model, so that its figure is the product's."""

from dataclasses import replace

import numpy as np

from earmark.custom.model import CustomModel, CustomModels
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.events import End
from earmark.settings import Settings
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.scoring import Predictions
from earmark_training.custom.workspace import Workspace


def predict_with_engine(model: CustomModel, dataset: Dataset, workspace: Workspace) -> Predictions:
    settings, rows = Settings(), dataset.rows("test")
    models = replace(Models.for_voices(settings), custom=CustomModels([model]))

    def probabilities(row: int) -> list[float]:
        samples, rate = dataset.recordings[row].read_as_recorded()
        engine = Engine(models, settings)
        stream = engine.open(StreamSpec("test", rate, "file"))
        stream.feed(samples)
        stream.close()
        (result,) = (event.results[model.card.name] for event in engine.run() if isinstance(event, End))
        return [result.probs[label] if result else 0 for label in dataset.labels]

    return Predictions(np.array(dataset.truth(rows)), np.array(workspace.map(probabilities, rows.tolist(), "Testing")))
