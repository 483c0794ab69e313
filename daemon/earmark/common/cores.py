"""How much of the machine this process may use."""

import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_NICENESS = 9
"""Such a thread gets an eighth of a core that it shares with another."""


def usable_cores(root: Path = Path("/")) -> int:
    """`os.cpu_count` knows of neither `taskset` nor a container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # Only Linux has control groups.
        own = Path((root / "proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # A group without a limit has no such file, or "max" in it.
                quota, period = map(int, (root / "sys/fs/cgroup" / group / "cpu.max").read_text().split())
                allowed = min(allowed, math.ceil(quota / period))
    with suppress(OSError, ValueError):  # The older kind, in which a container sees its own group at the top.
        quota, period = (
            int((root / f"sys/fs/cgroup/cpu/cpu.cfs_{name}_us").read_text()) for name in ("quota", "period")
        )
        allowed = min(allowed, math.ceil(quota / period)) if quota > 0 else allowed
    return allowed


def background_threads(count: int, name: str) -> ThreadPoolExecutor:
    """They give way to every other thread, even of other programs."""
    if sys.platform != "linux":  # Elsewhere, niceness belongs to the whole process.
        return ThreadPoolExecutor(count, name)
    return ThreadPoolExecutor(count, name, os.nice, (_NICENESS,))
