"""The manual's examples are valid, and it names every fault."""

import json
import pkgutil
import re
from importlib import import_module
from xml.etree import ElementTree

import pytest

from earmark.http import routes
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
    modules = (import_module(module.name) for module in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."))
    served = {route.path for module in modules for route in module.router.routes if route.path.startswith("/v1/")}
    paths = {
        re.sub(r"/\{name.*?\}", "", re.sub(r"\{stream.*?\}", "ID", path)).replace("{key}", "KEY") for path in served
    }
    assert {"/v1/listen", "/v1/streams/ID/decision"} <= paths
    assert [path for path in paths if path not in (ROOT / "docs" / "events.md").read_text()] == []
