"""Plays the test part to a finished model through the engine, so that its figure is the product's."""

from dataclasses import replace

import numpy as np

from earmark.custom.model import CustomModel, CustomModels
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.events import End
from earmark.settings import Settings
from earmark_training.custom.scoring import Answers
from earmark_training.custom.study import Study
from earmark_training.custom.workshop import Workshop


def live_answers(model: CustomModel, study: Study, workshop: Workshop) -> Answers:
    settings, rows = Settings(), study.rows("test")
    models = replace(Models.for_voices(settings), custom=CustomModels([model]))

    def probabilities(row: int) -> list[float]:
        samples, rate = study.takes[row].read_as_recorded()
        engine = Engine(models, settings)
        stream = engine.open(StreamSpec("test", rate, "file"))
        stream.feed(samples)
        stream.close()
        (result,) = (event.results[model.card.name] for event in engine.run() if isinstance(event, End))
        return [result.probs[label] if result else 0 for label in study.labels]

    return Answers(np.array(study.truth(rows)), np.array(workshop.each(probabilities, rows.tolist(), "Testing")))
