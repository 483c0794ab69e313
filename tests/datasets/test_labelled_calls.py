import csv
import io
from datetime import timedelta

import numpy as np
import pytest
import soundfile

from earmark.datasets.labelled_calls import MANIFEST, export
from earmark.datasets.manifest import read_manifest
from earmark.errors import EarmarkError
from earmark.history.calls import Label
from earmark.history.store import HistoryStore
from tests.history.support import NOON, events_of, keep


@pytest.fixture
def store(tmp_path):
    return HistoryStore(tmp_path / "data")


def labelled(store, stream, seconds=2, at=NOON):
    """Its speech begins at 0.5 s."""
    soundfile.write(wav := io.BytesIO(), np.zeros(round(8000 * seconds)), 8000, format="WAV")
    (key,) = keep(store, events_of(stream, at=at))
    store.label(Label(key=key, language="es"))
    return store.details(key), wav.getvalue()


def test_a_call_whose_speech_came_after_the_kept_audio_is_left_out(store, tmp_path):
    counts = export([labelled(store, "late", 0.4), labelled(store, "a")], tmp_path, store.details, store.was_erased)
    assert (counts.written, counts.without_speech) == (1, 1)
    assert [clip.onset for clip in read_manifest(tmp_path / MANIFEST)] == [0.5]


def test_earlier_rows_follow_their_labels_and_outlive_expiry_but_not_erasure(store, tmp_path):
    calls = [labelled(store, stream) for stream in "abc"] + [labelled(store, "d", at=NOON - timedelta(days=9))]
    export(calls, tmp_path, store.details, store.was_erased)
    corrected, unlabelled, erased, expired = (call.key for call, _ in calls)
    store.label(Label(key=corrected, language="en"))
    store.label(Label(key=unlabelled, language=None))
    store.delete(erased)
    store.expire(timedelta(days=7), NOON, 0)
    assert not store.details(expired)
    assert export([], tmp_path, store.details, store.was_erased).total == 2
    languages = {clip.path.stem: clip.language for clip in read_manifest(tmp_path / MANIFEST)}
    assert languages == {corrected: "en", expired: "es"}
    assert {path.stem for path in tmp_path.glob("*.wav")} == languages.keys()


def test_a_manifest_that_a_spreadsheet_saved_keeps_its_added_column(store, tmp_path):
    export([first := labelled(store, "a")], tmp_path, store.details, store.was_erased)
    header, row = (tmp_path / MANIFEST).read_text("utf-8-sig").replace(",", ";").splitlines()
    (tmp_path / MANIFEST).write_text(f"{header.upper()};Note\n{row};noisy, short\n\n", "utf-8-sig")
    export([first, labelled(store, "b")], tmp_path, store.details, store.was_erased)
    assert sorted(row["note"] for row in csv.DictReader((tmp_path / MANIFEST).read_text("utf-8-sig").splitlines())) == [
        "",
        "noisy, short",
    ]


def test_another_manifest_is_not_overwritten(store, tmp_path):
    (tmp_path / MANIFEST).write_text("path,language\nmine.wav,es\n")
    with pytest.raises(EarmarkError, match="not an export's"):
        export([labelled(store, "a")], tmp_path, store.details, store.was_erased)
