"""What users are told about an enrolled voice."""

from datetime import datetime

from pydantic import BaseModel

from earmark.speakers.comparison import SECONDS
from earmark.speakers.store import Store


class Speaker(BaseModel, use_attribute_docstrings=True):
    name: str
    seconds: float
    """Of speech behind the voiceprint."""
    model: str
    """The name of the model that made it."""
    model_id: str
    enrolled_at: datetime


def listing(store: Store, name: str | None = None) -> list[Speaker]:
    """Everyone, or the one with that name."""
    with store.reading() as contents:
        prints = contents.voiceprints() if name is None else [contents.voiceprint(name)]
        models = contents.model_names()
    return [
        Speaker(name=name, seconds=round(float(heard[SECONDS]), 1), model=models[model], model_id=model, enrolled_at=at)
        for name, model, heard, at in prints
    ]
