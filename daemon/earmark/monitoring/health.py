"""Which parts of the daemon work, and what to do about those that do not."""

import asyncio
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
        self.is_stopping = False
        self.has_been_ready = asyncio.Event()

    def set(self, part: str, condition: Condition) -> None:
        if self.parts.get(part) != condition:
            self.parts[part] = condition
            if self.is_ready:
                self.has_been_ready.set()
            level = logging.WARNING if condition.state == "failed" else logging.INFO
            log.log(level, "%s", condition.message, extra={"part": part, "state": condition.state})

    def crashed(self, part: str, error: BaseException) -> None:
        log.error("%s has crashed", part, exc_info=error)
        self.parts[part] = Condition(state="failed", message=f"{part} has crashed; the log has the details")

    @property
    def is_ready(self) -> bool:
        """Whether it takes calls, with all models loaded. A missing microphone does not stop calls."""
        return self.parts["language"].state == "ok" and not self.is_stopping
