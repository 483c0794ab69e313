"""How many live streams a daemon takes, and in how many processes."""

import sys

from pydantic import Field

from earmark.common.cores import usable_cores
from earmark.engine.settings import EngineSettings
from earmark.models.network import CPU

CORES_A_PROCESS = 3
"""As many as one interpreter keeps busy, since only the models run outside its lock."""
_MOST_STREAMS_A_CORE = 100
"""Bounds the memory that silent streams take."""


class LiveSettings(EngineSettings, frozen=True):
    max_streams: int | None = Field(None, ge=1)
    workers: int | None = Field(None, ge=0, le=256)

    @property
    def stream_limit(self) -> int:
        return self.max_streams or _MOST_STREAMS_A_CORE * usable_cores()

    @property
    def worker_count(self) -> int:
        """Workers are forked, which is safe neither on other systems nor with an accelerator's driver."""
        if sys.platform != "linux" or self.language.provider != CPU:
            return 0
        cores = usable_cores()
        return (cores if cores > CORES_A_PROCESS else 0) if self.workers is None else self.workers
