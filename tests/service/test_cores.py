import os

import pytest

from earmark.common.cores import usable_cores


@pytest.mark.parametrize(
    ("limits", "cores"),
    [({}, 8), ({"a/b": "max 100000"}, 8), ({"a/b": "max 100000", "a": "250000 100000"}, 3), ({"": "50000 100000"}, 1)],
)
def test_the_affinity_and_the_tightest_quota_count(tmp_path, monkeypatch, limits, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/a/b\n")
    (tmp_path / "sys/fs/cgroup/a/b").mkdir(parents=True)
    for group, limit in limits.items():
        (tmp_path / "sys/fs/cgroup" / group / "cpu.max").write_text(limit)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(("quota", "expected"), [(150_000, 2), (-1, 64)])
def test_a_quota_of_the_older_control_groups_counts_too(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    (group := tmp_path / "sys/fs/cgroup/cpu").mkdir(parents=True)
    (group / "cpu.cfs_quota_us").write_text(f"{quota}\n")
    (group / "cpu.cfs_period_us").write_text("100000\n")
    assert usable_cores(tmp_path) == expected
