"""`earmark evaluate` on a user's own recordings."""

import json

import pytest

from tests.support.daemon import run
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, encode

MANIFEST = """\
My calls;;;
Path;Language;Gender;Set

one.wav;Russian;Female;<b>desk</b>
two.wav;es;male;<b>desk</b>
two.wav;es;female;mislabelled
"""


@pytest.fixture
def folder(tmp_path):
    encode(RUSSIAN_WOMAN.samples(), tmp_path / "one.wav")
    encode(SPANISH_MAN.samples(), tmp_path / "two.wav")
    (tmp_path / "calls.csv").write_text(MANIFEST)
    return tmp_path


def test_it_measures_what_the_labels_allow_and_says_what_they_do_not(classifier, folder):
    status, output, _ = run("evaluate", "calls.csv", cwd=folder)
    assert status == 0
    assert "Skipped age: needs an `age` column" in output

    evaluation = json.loads((folder / "evaluation/evaluation.json").read_text())
    language, gender = evaluation["findings"]["language"], evaluation["findings"]["gender"]
    assert sorted(evaluation["candidates"]) == ["es", "ru"]
    assert language["figures"]["at 3 s"]["value"] == 1
    assert gender["figures"]["accuracy"]["value"] == 0.75
    assert gender["details"]["confusion"] == {"female": {"female": 1, "male": 1}, "male": {"male": 1}}
    assert gender["details"]["classes"]["male"] == pytest.approx(
        {"count": 1, "precision": 0.5, "recall": 1, "f1": 2 / 3}
    )

    page = (folder / "evaluation/evaluation.html").read_text()
    assert "&lt;b&gt;desk" in page
    assert not any(text in page for text in ("<b>desk", "<script", "src=", "://"))


def test_every_row_is_measured_or_named_and_so_is_every_mistake(classifier, folder):
    encode(SPANISH_MAN.samples()[:24_000], folder / "short.wav")
    for name in ("odd", "bare", "held"):
        (folder / f"{name}.wav").write_bytes((folder / "one.wav").read_bytes())
    rows = "one.wav,es,dev two.wav,es,dev one.wav,ru,dev short.wav,es,dev odd.wav,elvish,dev bare.wav,,dev held.wav,es,"
    (folder / "calls.csv").write_text("\n".join(["path,language,split", *rows.split()]))
    status, output, _ = run("evaluate", "calls.csv", "--only", "language,short-answers", cwd=folder)
    evaluation = json.loads((folder / "evaluation/evaluation.json").read_text())
    language, short = evaluation["findings"]["language"], evaluation["findings"]["short-answers"]

    assert (status, language["figures"]["at 3 s"]["count"], language["left_out"]) == (0, 4, {})
    assert {"file": "one.wav", "truth": "es", "said": "ru"} in language["mistakes"]
    assert short["left_out"] == {"shorter than 2.2 s": ["short.wav"]}
    assert evaluation["unused"] == {
        "in a language that Earmark does not know": ["odd.wav"],
        "without the labels that these measurements need": ["bare.wav"],
        "of the split ''": ["held.wav"],
    }
    for text in (output, (folder / "evaluation/evaluation.html").read_text()):
        assert all(f"{name}.wav" in text for name in ("one", "short", "odd", "bare", "held"))


@pytest.mark.parametrize(
    ("manifest", "options", "cause"),
    [
        ("path,language\ngone.wav,en\n", [], "1 of 1 files do not exist"),
        ("path,language\ncalls.csv,en\n", ["--only", "all-languages"], "calls.csv"),
        ("path\none.wav\n", ["--only", "gender"], "its labels allow none of these measurements"),
        (MANIFEST, ["--only", "colour"], "no measurement is called 'colour'"),
        (MANIFEST, ["--split", "test"], "no rows whose `split` is 'test'"),
        (MANIFEST, ["--out", "one.wav"], "cannot write to one.wav"),
    ],
)
def test_mistakes_are_explained(folder, manifest, options, cause):
    (folder / "calls.csv").write_text(manifest)
    status, _, errors = run("evaluate", "calls.csv", *options, cwd=folder)
    assert status == 1
    assert cause in " ".join(errors.split())
    assert "Traceback" not in errors
