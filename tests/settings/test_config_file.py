"""config.toml and docs/settings.md stay true to the code."""

import re
import tomllib

import pytest
from pydantic import BaseModel
from standardwebhooks import Webhook

from earmark import Settings
from earmark.publish import webhooks
from earmark.routing.checks import dead_routes
from earmark.service.startup import check_exposure
from tests.support.needs import ROOT

TEXT = (ROOT / "config.toml").read_text()
SNIPPETS = {
    f"{page.name}-{number}": snippet
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
    for number, snippet in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL))
}


def uncommented(marks):
    return tomllib.loads(re.sub(rf"^(?:{marks})(?=[a-z\[])", "", TEXT, flags=re.MULTILINE))


def every_key():
    for name in Settings.model_fields:
        value = getattr(Settings(), name)
        if isinstance(value, BaseModel):
            yield from ((name, key) for key in type(value).model_fields)
        else:
            yield (None, name)


def test_as_shipped_it_changes_nothing():
    assert Settings(**tomllib.loads(TEXT)) == Settings()


def test_commented_values_are_the_defaults():
    assert Settings(**uncommented("#")) == Settings()


def test_it_lists_every_setting_with_a_valid_value():
    listed = uncommented("#>|#")
    Settings(**listed)
    assert [(table, key) for table, key in every_key() if key not in (listed.get(table, {}) if table else listed)] == []


def test_the_manual_describes_every_setting():
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert [key for _, key in every_key() if not re.search(rf"`\[*{key}\]*`", manual)] == []


@pytest.mark.parametrize("name", sorted(SNIPPETS))
def test_a_daemon_would_start_with_each_snippet_of_the_manual(name, tmp_path):
    (tmp_path / "config.toml").write_text(SNIPPETS[name])
    settings = Settings.of_file(tmp_path / "config.toml")
    assert settings != Settings()
    check_exposure(settings)
    webhooks.signing_key(settings.webhook)
    assert [fault for fault in dead_routes(settings, {}) if "no model named" not in fault] == []


def test_a_standard_webhooks_library_takes_each_example_secret_for_the_same_key():
    examples = [Settings(**tables).webhook for tables in (uncommented("#>|#"), *map(tomllib.loads, SNIPPETS.values()))]
    with_secret = [settings for settings in examples if settings.secret]
    assert len(with_secret) > 1
    for settings in with_secret:
        in_use = settings.model_copy(update={"urls": ["http://127.0.0.1/"]})
        assert Webhook(settings.secret.get_secret_value())._whsecret == webhooks.signing_key(in_use)
