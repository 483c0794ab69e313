"""Things that a test needs and a machine may lack."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORPUS = Path(os.environ.get("TEST_CORPUS", ROOT.parent / "shared" / "corpus"))


def need(present, what):
    """Skips on a developer's machine, and fails in CI, where nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name, package):
    need(shutil.which(name), f"`{name}` (Debian: {package})")
    return shutil.which(name)
