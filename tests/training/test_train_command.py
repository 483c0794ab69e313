"""`earmark train`, `explore` and `export`, and the models that come of them."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from earmark import EarmarkError
from earmark.custom.card import CustomCard
from earmark.custom.model import CustomModel
from earmark.datasets.manifest import read_manifest
from earmark_training.custom.families import networks
from tests.custom.support import WHISTLES, events_of, save, whistle, whistles
from tests.support.daemon import patched, run
from tests.support.needs import CORPUS
from tests.training.support import earmark

pytestmark = pytest.mark.usefixtures("own_cache")

MARKUP = "=<img src=x> $a_$ اردو"


def train(out, *options, data="data"):
    earmark("train", data, "--name", "whistle", "--out", out, "--threads", 1, "--copies", 1, *options)
    return CustomCard.read(Path(out))


def test_from_folders_to_a_model_that_classifies(tmp_path, capsys, classifier):
    whistles(tmp_path / "data", classes={MARKUP: 700, "high": 9000, "higher": 10_800})
    card = train("model", "--model", "knn,svm,forest")
    assert (card.segmentation.rate, card.segmentation.is_for_speech) == (24_000, False)
    assert card.measured["test_accuracy"] == 1
    assert "will hear any sound" in capsys.readouterr().out
    page = Path("model/report.html").read_text()
    assert "No groups were given" in page
    assert "<img" not in page
    assert "&lt;img src=x&gt; $a_$ اردو</text>" in page
    assert {row["label"] for row in csv.DictReader(Path("model/split.csv").read_text().splitlines())} == {
        f"'{MARKUP}",
        "high",
        "higher",
    }

    save(tmp_path / "new.flac", whistle(10_800, 99, rate=48_000), 48_000)
    status, table, _ = run("classify", "new.flac", "--model", "model", cwd=tmp_path)
    assert (status, [line.split()[0] for line in table.splitlines()]) == (0, ["WHISTLE", "higher"])

    with pytest.raises(EarmarkError, match="already holds a model"):
        train("model", "--model", "svm")
    Path("model/notes.txt").write_text("mine")
    assert train("model", "--model", "knn", "--overwrite").family == "knn"
    assert Path("model/notes.txt").read_text() == "mine"
    assert not list(Path("model").glob("families/*"))


def test_the_test_split_changes_nothing_but_its_figure(tmp_path):
    whistles(tmp_path / "data", 5)
    for label, hertz in WHISTLES.items():
        save(tmp_path / "fair" / label / "a.wav", whistle(hertz, 99))
        save(tmp_path / "false" / label / "a.wav", whistle(700, hertz, 4, 8000) / 10, 8000)
    fair, false = (train(f"{test}-model", "--model", "svm,knn", "--test", test) for test in ("fair", "false"))
    assert (fair.measured["test_accuracy"], false.measured["test_accuracy"]) == (1, 0.3333)
    page = Path("fair-model/report.html").read_text()
    assert "single speaker or source of high, higher, low" in page
    assert re.search(r"43\.[89]% to 100\.0%", page)  # Wilson's lower bound for 3 of 3 is 43.85%.
    assert fair.model_dump(exclude={"measured"}) == false.model_dump(exclude={"measured"})
    assert Path("fair-model/model.onnx").read_bytes() == Path("false-model/model.onnx").read_bytes()


def test_a_random_split_is_shown_to_flatter(tmp_path, capsys):
    """The labels mean nothing, but each speaker has one label and one pitch."""
    for speaker, hertz in enumerate(np.geomspace(300, 7000, 30).astype(int).tolist()):
        save(tmp_path / "data" / "ab"[speaker % 2] / f"{speaker}" / "long.wav", whistle(hertz, 0, 2.8))
    train("model", "--model", "knn", "--augment", "none", "--window", 0.4)
    grouped, random = map(float, re.search(r"windows (.+)%, where .* (.+)%", capsys.readouterr().out).groups())
    assert random > grouped + 25


def test_a_network_resumes_where_it_was_interrupted_and_goes_to_tflite(tmp_path, monkeypatch, capsys):
    whistles(tmp_path / "data", 6)
    options, batches, padded = ("--model", "mlp", "--steps", 40, "--augment", "gain"), [], networks._padded

    def counted(examples, rows):
        batches.append(len(examples))
        if len(batches) == 11:
            raise KeyboardInterrupt
        return padded(examples, rows)

    monkeypatch.setattr(networks, "_padded", counted)
    steps, remaining = [], networks.Fitting.remaining_steps
    monkeypatch.setattr(networks.Fitting, "remaining_steps", lambda f, seed: steps.append(f.done) or remaining(f, seed))
    with pytest.raises(SystemExit, match="130"):
        train("model", *options)
    assert "again to resume" in capsys.readouterr().err
    assert not Path("model").exists()
    assert train("model", *options).measured["test_accuracy"] == 1
    assert steps[:2] == [0, 6]

    earmark("export", "model", "--format", "tflite")
    assert Path("model/model.tflite").read_bytes()[4:8] == b"TFL3"
    assert json.loads(Path("model/recipe.json").read_text())["labels"] == ["high", "higher", "low"]
    with pytest.raises(EarmarkError, match="has no `gru` model, only mlp"):
        earmark("export", "model", "--family", "gru")


@pytest.mark.parametrize(
    ("family", "collection", "classes", "most"),
    [("whisper", "digits", "1,5,9", 8), ("resnet", "esc10", "rain,rooster", 5)],
)
def test_a_pretrained_encoder_learns_real_recordings(corpus, family, collection, classes, most):
    clips = [clip for clip in read_manifest(CORPUS / "manifest.csv") if clip.set == collection]
    Path("list.csv").write_text("path,label,split\n" + "".join(f"{c.path},{c.label},{c.split}\n" for c in clips))
    card = train("model", "--model", family, "--classes", classes, "--most", most, "--augment", "none", data="list.csv")
    assert card.measured["test_accuracy"] >= 0.9
    assert card.segmentation.is_for_speech == (collection == "digits")
    assert family in card.credits[0].lower()
    if family == "resnet":
        earmark("export", "model")  # It checks the result against ONNX.
    else:
        with pytest.raises(EarmarkError, match="whose operators TFLite lacks"):
            earmark("export", "model")
    assert events_of(CustomModel.read(Path("model")), [np.zeros(16000)], 16000)[-1].results["whistle"] is None


def test_exploring_with_labels_and_without(tmp_path):
    whistles(tmp_path / "data", classes={"low": 700, "high": 9000})
    earmark("explore", "data")
    page = Path("exploration.html").read_text()
    assert re.search(r'class="chosen">0\.\d\d<td class="chosen">100\.0%', page)
    assert "gets 100.0% of them right" in page
    rows = [*csv.DictReader(Path("exploration-embeddings.csv").read_text().splitlines())]
    assert len({(row["label"], row["cluster"]) for row in rows}) == 2
    assert {row["label"] == "low" for row in rows if float(row["component_1"]) > 0} in ({True}, {False})
    assert (len(rows), "feature_128" in rows[0]) == (16, True)
    with pytest.raises(EarmarkError, match=r"already holds exploration\.html"):
        earmark("explore", "data")

    for path in Path("data").glob("*/*.wav"):
        path.rename(f"data/{path.parent.name}-{path.name}")
    earmark("explore", "data", "--out", "plain.html")
    clusters = Path("plain.html").read_text().split("<summary>Cluster")[1:]
    members = [set(re.findall(r"<tr><td class=.path.>data/(\w+)-", cluster)) for cluster in clusters]
    assert sorted(map(sorted, members)) == [["high"], ["low"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--name speaker", "choose another name"),
        ("--name gender", "labels must be among female, male"),
        ("--name x --model svn", "there is no svn; choose from auto, knn"),
        ("--name x --augment echo", "there is no echo"),
        ("--name x --classes low", "at least two classes"),
        ("--name x --classes low,lower", "nothing is labelled lower"),
        ("--name x --kind speech", "no speech was found in high, higher.*--kind sound"),
        ("--name x --model whisper --rate 192000 --window 3", "more than Whisper can hear"),
        ("--name x --model resnet --resnet data", "is not the weights of a ResNet-18"),
    ],
)
def test_faults_are_named_and_nothing_is_written(tmp_path, options, message):
    whistles(tmp_path / "data", 3)
    with pytest.raises(EarmarkError, match=message):
        earmark("train", "data", "--out", "model", *options.split())
    assert not Path("model").exists()


def test_auto_does_without_the_models_that_it_cannot_get(tmp_path, monkeypatch):
    whistles(tmp_path / "data", 3)
    monkeypatch.setenv("EARMARK_LANGUAGE__MODEL", "./nowhere")
    assert train("model", "--resnet", "nowhere").family == "svm"
    assert Path("model/report.html").read_text().count("was left out") == 2


def test_without_the_extra_the_command_says_how_to_get_it(tmp_path):
    command = patched("import sys; sys.modules['scipy'] = None")
    status, _, errors = run("train", ".", "--name", "x", "--out", "x", cwd=tmp_path, command=command)
    assert (status, f"{shlex.quote(sys.executable)} -m pip install '.[train]'" in errors) == (1, True)


def test_both_pages_list_what_was_left_out_and_may_fetch_nothing(tmp_path):
    whistles(tmp_path / "data", 3)
    save(tmp_path / "data" / "low" / "a&b.wav", np.zeros(9000))
    train("model", "--model", "knn")
    earmark("explore", "data")
    for path in ("model/report.html", "exploration.html"):
        page = Path(path).read_text()
        assert re.search(r"Left out: 1<.*a&amp;b\.wav.*is silent", page, re.DOTALL)
        assert "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\"" in page
