"""The manual's examples are valid, and it names every fault."""

import json
import re
from xml.etree import ElementTree

import pytest

from earmark.routing.settings import Route
from tests.support.needs import ROOT

MANUAL = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in ("recipes", "routing", "telephony", "events"))
READERS = {"xml": ElementTree.fromstring, "json": json.loads}


@pytest.mark.parametrize("language", READERS)
def test_the_examples_are_valid(language):
    examples = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    assert [READERS[language](example) for example in examples]


def test_every_condition_and_fault_is_described():
    source = "".join(path.read_text() for path in (ROOT / "daemon").rglob("*.py"))
    faults = set(re.findall(r'(?:Fault|CallError|report|report_once)\(\s*"([a-z-]+)"', source))
    assert "stalled" in faults
    assert [word for word in faults | Route.model_fields.keys() - {"name"} if f"`{word}`" not in MANUAL] == []


def test_every_endpoint_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "daemon/earmark/http/routes").glob("*.py"))
    paths = {path.replace("{stream}", "ID") for path in re.findall(r'"(/v1/[a-z/{}]+)"', source)}
    assert "/v1/listen" in paths
    assert [path for path in paths if path not in (ROOT / "docs" / "events.md").read_text()] == []
