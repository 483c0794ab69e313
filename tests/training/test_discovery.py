from pathlib import Path

import numpy as np
import pytest

from earmark import EarmarkError
from earmark_training.custom.dataset import Selection
from earmark_training.custom.discovery import Entry, Layout, find_recordings

pytestmark = pytest.mark.usefixtures("own_cache")

CLEAN = "path,label,speaker,split\na/1.wav,cat,José,train\nb 2.wav,cat,007,test\n3.wav,sea lion,José,train\n"
SAVED = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\") + ",,,\r\n",
    "Excel in Europe": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "a title and blank lines": "Animals, March\n\n" + CLEAN.replace("\n", "\n\n"),
    "typed": CLEAN.replace(",", " , ").replace("label", "Label").replace("cat , 007 , test", "CAT , 007 , Test"),
    "from a chat": f"```csv\n{CLEAN}```\n",
    "full stops and full width": CLEAN.replace("cat,José,train", "cat.,José,train.").replace("test", "\uff54est"),
    "a line break and a NUL": CLEAN.replace("sea lion", '"sea\nlion"').replace("007", "007\0"),
    "decomposed accents": CLEAN.replace("lion,José", "lion,Jose\u0301").replace("sea lion", "sea\u00a0lion"),
}


def files(*names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).touch()
    return Path("data")


def found(data, **layout):
    entries, unusable = find_recordings(data, Layout(**layout))
    return [(e.label, e.group, e.split) for e in entries], [f"{bad.path.name} {bad.reason}" for bad in unusable]


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it(way):
    Path("list.csv").write_bytes(SAVED[way].encode())
    assert Selection(Path("list.csv"), Layout()).entries(seed=0)[0] == [
        Entry(Path("a/1.wav"), "cat", "José", "train"),
        Entry(Path("b 2.wav"), "cat", "007", "test"),
        Entry(Path("3.wav"), "sea lion", "José", "train"),
    ]


def test_common_voice_with_its_unescaped_quotes_and_its_clips_folder():
    table = files("clips/1.mp3") / "validated.tsv"
    table.write_text(
        "client_id\tpath\tsentence\tage\tgender\n"
        'aa\t1.mp3\t"Stop, she said, one, two, three, four, five\tfourties\tmale_masculine\n'
        'bb\t2.mp3\tA 12" record\t\tfemale_feminine\n'
    )
    entries, unusable = Selection(table, Layout(label="Age")).entries(0, "age")
    assert entries == [Entry(Path("data/clips/1.mp3"), "forties", "aa")]
    assert unusable == [(Path("data/clips/2.mp3"), "has no label")]
    assert [e.label for e in Selection(table, Layout(label="gender")).entries(0, "gender")[0]] == ["male", "female"]


def test_folders_give_the_split_the_class_and_the_speaker():
    data = files("Train/cat/ann/1.wav", "Train/dog/2.MP3", "Train/dog/notes.txt", "test/cat/3.flac", "4.wav")
    entries = [("cat", "ann", "train"), ("dog", "", "train"), ("cat", "", "test")]
    assert found(data) == (entries, ["4.wav has no label", "notes.txt is empty"])


def test_a_pattern_refuses_to_guess():
    data = files("7_ann_0.wav", "deep/8_bob_1.flac", "9_mary_ann_0.wav", "readme.wav")
    entries, unusable = found(data, pattern="{label}_{speaker}_{take}.wav")
    assert entries == [("7", "ann", "train"), ("8", "bob", "train")]
    assert [reason.split(" {")[0] for reason in unusable] == ["9_mary_ann_0.wav fits", "readme.wav does not fit"]


def test_the_label_is_never_also_the_group():
    entries, _ = found(files("7_ann_0.wav"), pattern="{label}_{speaker}_{take}.wav", label="speaker")
    assert entries == [("ann", "", "train")]


@pytest.mark.parametrize("seed", range(10))
def test_a_pattern_recovers_whatever_it_named(seed):
    rng = np.random.default_rng(seed)
    label, speaker = ("".join(rng.choice([*"aZ9é界+[$"], 4)) for _ in range(2))
    first, second = rng.choice(["_", "-", " (", ".", "/", "__"], 2)
    data = files(f"{speaker}{first}{label}{second}3.wav")
    assert found(data, pattern=f"{{Speaker}}{first}{{label}}{second}{{n}}.wav") == ([(label, speaker, "train")], [])


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("path,class\na.wav,x", {}, "has no `label` for --label; it has class"),
        (CLEAN, {"group": "site"}, "has no `site` for --group"),
        (CLEAN.replace("test", "holdout"), {}, "line 3: a split is train, validation or test, not 'holdout'"),
        (CLEAN.replace("3.wav", ""), {}, "line 4: the `path` is empty"),
        (CLEAN, {"pattern": "{label}"}, "is not a folder"),
        ("path,label\n", {}, "holds no recordings"),
    ],
)
def test_faults_are_named(text, layout, message):
    Path("list.csv").write_text(text)
    with pytest.raises(EarmarkError, match=message):
        found(Path("list.csv"), **layout)
