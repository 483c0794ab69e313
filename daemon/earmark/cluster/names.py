"""What a cluster's subjects, buckets and keys are called."""

import re
import secrets
import time
from dataclasses import dataclass, field

_SPECIAL = re.compile(r"[^A-Za-z0-9_-]")


def token(text: str) -> str:
    """Any text as one word of a subject or key. Each byte that could mean something there becomes `=XX`."""
    return _SPECIAL.sub(lambda found: "=" + found[0].encode().hex("=").upper(), text)


def sender(subject_or_key: str) -> str:
    return subject_or_key.rpartition(".")[2]


def _new_replica() -> str:
    """Ids sort by age, and a restarted daemon is another replica."""
    return f"{time.time_ns() // 10**6:012x}{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Names:
    cluster: str
    replica: str = field(default_factory=_new_replica)

    def event(self, kind: str, stream: str) -> str:
        return f"{self.cluster}.events.{kind}.{token(stream)}.{self.replica}"

    def events(self, kind: str, stream: str | None = None) -> str:
        """Matches them from any replica, and by default for any stream."""
        return f"{self.cluster}.events.{kind}.{'*' if stream is None else token(stream)}.*"

    def service(self, name: str, replica: str | None = None) -> str:
        """By default, this replica's."""
        return f"{self.cluster}.{name}.{replica or self.replica}"

    def bucket(self, name: str) -> str:
        return f"{self.cluster}-{name}"

    def record(self, stream: str) -> str:
        return f"{token(stream)}.{self.replica}"
