"""The time by which calls expire. It follows the system's clock, but believes a jump ahead only an hour later."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, BaseModel, ValidationError

from earmark.common.atomic import staged

PROBATION = timedelta(hours=1)


class ExpiryClock(BaseModel):
    """It must be read more often than once in `PROBATION`."""

    confirmed: AwareDatetime
    """A reading that the clock has not gone back on for `PROBATION`."""
    seen: AwareDatetime
    """The reading that is to be confirmed next."""

    @classmethod
    def load(cls, path: Path, last_known: Callable[[], datetime]) -> Self:
        """`last_known` gives a time that has passed, in case the file is missing."""
        with suppress(OSError, ValidationError):
            return cls.model_validate_json(path.read_bytes())
        return cls(confirmed=(at := last_known()), seen=at)

    def read(self, now: datetime, path: Path) -> datetime:
        if not self.seen <= now < self.seen + PROBATION:
            self.confirmed, self.seen = self.seen if self.seen <= now else min(self.confirmed, now), now
            with suppress(OSError), staged(path) as partial:  # Without it, the next start only waits longer.
                partial.write_text(self.model_dump_json())
        # A clock that runs steadily is never this far past the confirmed reading.
        return min(now, self.confirmed + 3 * PROBATION)
