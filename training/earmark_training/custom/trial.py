"""Plays the test part to a finished model through the engine, so that its figure is the product's."""

import numpy as np

from earmark.custom.model import CustomModel
from earmark.engine import Engine, StreamSpec
from earmark.events import End
from earmark.settings import Settings
from earmark.speakers.enrolment import catch_up
from earmark.speakers.roster import Roster
from earmark.voice.model import VoiceModel
from earmark_training.custom.scoring import Answers
from earmark_training.custom.study import Study
from earmark_training.custom.workshop import Workshop


def live_answers(model: CustomModel, study: Study, workshop: Workshop) -> Answers:
    settings, rows = Settings(), study.rows("test")
    voice_model, roster = VoiceModel(settings.voice_model), Roster(settings)

    def probabilities(row: int) -> list[float]:
        samples, rate = study.takes[row].read_as_recorded()
        engine = Engine(voice_model, settings, roster, [model])
        stream = engine.open(StreamSpec("test", rate, "file"))
        stream.feed(samples)
        stream.close()
        (result,) = (event.results[model.card.name] for event in catch_up(engine) if isinstance(event, End))
        return [result.probs[label] if result else 0 for label in study.labels]

    return Answers(np.array(study.truth(rows)), np.array(workshop.each(probabilities, rows.tolist(), "Testing")))
