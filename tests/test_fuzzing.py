"""The fuzz targets, without atheris: on their seeds, and on every input that once broke one."""

import pytest

from fuzzing.targets import TARGETS
from tests.support.needs import ROOT

FINDINGS = sorted((ROOT / "fuzzing" / "findings").iterdir())


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_beginnings(name):
    for seed in TARGETS[name].seeds:
        for length in range(len(seed), 0, -7):
            TARGETS[name].check(seed[:length])


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda path: path.name)
def test_findings(finding):
    TARGETS[finding.name.partition("-")[0]].check(finding.read_bytes())
