"""Prints CLDR's names for the languages, as Babel has them:

    .venv/bin/python scripts/make_language_names.py > names.tmp && mv names.tmp daemon/earmark/language/cldr_names.toml

The daemon reads the result, because a hundred of Babel's locales would take 90 MB in each of its processes.
"""

import json
import re

from babel import Locale
from babel.core import get_cldr_version
from babel.localedata import locale_identifiers

from earmark.language.codes import CODES


def names_of(code: str) -> list[str]:
    """In English, with its regional forms, and then its own in each of its scripts."""
    english = [name for tag, name in sorted(Locale("en").languages.items()) if tag.partition("_")[0] == code]
    # English's other scripts are Deseret and Shavian, in which nobody asks for it.
    scripts = [tag for tag in locale_identifiers() if code != "en" and re.fullmatch(f"{code}_[A-Z][a-z]{{3}}", tag)]
    own = [Locale.parse(tag).language_name for tag in (code, *sorted(scripts))]
    return [*dict.fromkeys(name for name in english + own if name and "(" not in name)]


print(f"# By scripts/make_language_names.py, from Unicode CLDR {get_cldr_version()}. Add names to other_names.toml.")
print("# Copyright Unicode, Inc., under the Unicode License v3: https://www.unicode.org/license.txt")
for code in sorted(CODES):
    print(code, "=", json.dumps(", ".join(names_of(code)), ensure_ascii=False))
