"""Which parts of the daemon work, and what to do about those that do not."""

import logging
from typing import Literal

from pydantic import BaseModel

log = logging.getLogger(__name__)


class Condition(BaseModel, frozen=True):
    state: Literal["ok", "starting", "failed"]
    message: str


class Health:
    def __init__(self) -> None:
        self.parts = {"language": Condition(state="starting", message="loading the language model")}

    def set(self, part: str, condition: Condition) -> None:
        if self.parts.get(part) != condition:
            self.parts[part] = condition
            log.log(logging.WARNING if condition.state == "failed" else logging.INFO, "%s", condition.message)

    @property
    def is_ready(self) -> bool:
        """Whether all models are loaded. A missing microphone does not stop calls."""
        return self.parts["language"].state == "ok"
