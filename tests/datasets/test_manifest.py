import re

import pytest

from earmark import EarmarkError
from earmark.datasets.manifest import Clip, read_manifest
from earmark.events import AGES

CLEAN = """\
path,language,speaker,gender,age,seconds
calls/a 1.wav,es,José,female,34,2.5
calls/b.wav,ur+en,007,male,twenties,
"""
SAVED = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\") + ",,,,,\r\n",
    "Excel in Europe": "sep=;\n" + CLEAN.replace(",", ";").replace("2.5", "2,500"),
    "tabs": CLEAN.replace(",", "\t"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "a title and blank lines": "Calls, March\n\n" + CLEAN.replace("\n", "\n\n"),
    "typed": CLEAN.replace(",", " , ").replace("path", "Path").replace("female", "F").replace(" es", " ES").strip(),
    "a language's name": CLEAN.replace(",es,", ",Spanish,"),
    "mixed speech by name": CLEAN.replace("ur+en", "Urdu-English"),
    "mixed speech with spaces": CLEAN.replace("ur+en", "Urdu + EN"),
    "a locale": CLEAN.replace(",es,", ",es-MX,"),
    "R": CLEAN.replace("path", '"path"').replace("José", '"José"').replace("twenties,", "twenties,NA"),
    "from a chat": f"```csv\n{CLEAN}```\n",
    "units and totals": CLEAN.replace("seconds\n", "seconds\n,,,-,years,(s)\n") + "Total,,,,159,2.5\n",
    "full width": re.sub(r"2\.5|female|\bes\b", lambda word: "".join(chr(ord(c) + 0xFEE0) for c in word[0]), CLEAN),
    "full stops": CLEAN.replace("female", "Female.").replace(",es,", ",es.,").replace("twenties", "twenties."),
    "macOS": CLEAN.replace("é", "e\u0301"),
    "padded with NUL": CLEAN.replace("José", "José\0").replace("b.wav", "b.wav\0\0"),
    "from a terminal": CLEAN.replace("José", "\x1b[32mJosé\x1b[0m"),
    "a failed formula": CLEAN.replace("twenties,", "twenties,#DIV/0!"),
    "notes": CLEAN.replace("seconds", "seconds,notes").replace("2.5", '2.5,"loud,\nthen quiet"'),
}


def read(folder, text, encoding="utf-8"):
    (folder / "clips.csv").write_bytes(text.encode(encoding))
    return read_manifest(folder / "clips.csv")


@pytest.mark.parametrize("way", SAVED)
def test_as_people_save_it(tmp_path, way):
    assert read(tmp_path, SAVED[way]) == [
        Clip(path=tmp_path / "calls/a 1.wav", language="es", speaker="José", gender="female", age=34, seconds=2.5),
        Clip(path=tmp_path / "calls/b.wav", language="ur+en", speaker="007", gender="male", age=25),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("path", "file", "no line names a `path` column"),
        ("calls/b.wav", "", "line 3: path"),
        ("female", "woman", "line 2: gender: .* not 'woman'"),
        ("34", "-1", "line 2: age"),
        ("34", "1985", "line 2: age"),
        ("speaker", "Language", "line 1: several columns are named `language`"),
        pytest.param("path", "x" * 200_000, "line 1: field larger", id="not a table"),
        ("34", "nan", "line 2: age"),
        ("2.5", "teens", "line 2: seconds"),
        ("2.5", '"1,200"', "line 2: seconds: .* decimals or thousands"),
        ("2.5", "2,5", "line 2: more cells"),
        ("2.5", "about 2.5", "line 2: seconds"),
        ("2.5", "1.2.5", "line 2: seconds"),
        ("calls/a 1.wav", "", "line 2: path"),
        ("José", '"José', "line 3: .* quote left open"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, old, new, cause):
    with pytest.raises(EarmarkError, match=cause):
        read(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize("number", ["1,204.75", "1.204,75", "1 204,75", "1\u00a0204,750", "1\u202f204.75", "1'204.75"])
def test_thousands_may_be_marked(tmp_path, number):
    assert read(tmp_path, f'path,seconds\na.wav,"{number}"')[0].seconds == 1204.75


@pytest.mark.parametrize("space", ["\u00a0", "\t", "\n", "\r\n", "  "])
def test_any_space_in_a_name_is_a_space_but_a_path_is_exact(tmp_path, space):
    (clip,) = read(tmp_path, f'path,speaker\ne\u0301\u00a0 a.wav,"Ana{space}Gil"')
    assert (clip.path.name, clip.speaker) == ("e\u0301\u00a0 a.wav", "Ana Gil")


def test_an_open_quote_in_an_unread_column_swallows_no_rows(tmp_path):
    with pytest.raises(EarmarkError, match="quote left open"):
        read(tmp_path, 'path,language,notes\na.wav,en,"loud\nb.wav,es,\n')


def test_a_recording_may_be_named_total(tmp_path):
    (tmp_path / "total").touch()
    assert [clip.path.name for clip in read(tmp_path, "path,age\ntotal,30\nSum,30\n")] == ["total"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(EarmarkError, match="save it as UTF-8"):
        read(tmp_path, CLEAN, encoding)


@pytest.mark.parametrize(
    ("age", "name"), [(12, "child"), (13, "teens"), (19.9, "teens"), ("Fourties", "forties"), (95, "sixties+")]
)
def test_age_classes(age, name):
    assert AGES[Clip(path="a.wav", age=age).age_class] == name


def test_a_labelled_sound_is_speech_only_with_a_language(tmp_path):
    clips = read(tmp_path, "path,label,language\na,,\nb,dog,\nc,seven,en\n")
    assert [clip.is_speech for clip in clips] == [True, False, True]
