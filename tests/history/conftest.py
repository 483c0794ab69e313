import subprocess

import pytest

from tests.support.needs import need


@pytest.fixture
def small_disk(tmp_path):
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], capture_output=True)
    need(mounted.returncode == 0, "the right to mount a small tmpfs")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)
