"""config.toml and docs/settings.md stay true to the code."""

import re
import tomllib

from pydantic import BaseModel

from earmark import Settings
from tests.support.needs import ROOT

TEXT = (ROOT / "config.toml").read_text()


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
