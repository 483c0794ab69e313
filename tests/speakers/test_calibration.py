import tomllib

from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.settings import SpeakerSettings
from tests.speakers.support import add, diarize, order, wav
from tests.speakers.test_models import write_foreign
from tests.support.daemon import run


def manifest(folder, clips):
    (folder / "calls.csv").write_text("\n".join(["path,speaker", *(f"{clip.path},{clip.speaker}" for clip in clips)]))
    return "calls.csv"


def test_a_model_whose_cosines_are_all_high_stops_naming_strangers(tmp_path, corpus, people):
    readers = sorted((clip for clip in corpus if clip.set == "librispeech"), key=lambda clip: clip.speaker)[::3]
    model = {"EARMARK_SPEAKERS__MODEL": str(write_foreign(tmp_path / "any.onnx"))}
    status, output, errors = run("speakers", "calibrate", manifest(tmp_path, readers), cwd=tmp_path, env=model)
    assert status == 0, errors
    before = SpeakerRegistry(SpeakerSettings(model=str(tmp_path / "any.onnx")), tmp_path)
    add(before, "ana", wav(*people["ana"][:3]))
    after = SpeakerRegistry(SpeakerSettings(**tomllib.loads(output)["speakers"]), tmp_path)
    after.refresh()
    assert [order(diarize(registry, people["carl"][0])[1]) for registry in (before, after)] == [["ana"], ["unknown-1"]]
    assert "exists already" in run("speakers", "calibrate", "calls.csv", cwd=tmp_path)[2]


def test_too_few_speakers_are_explained_and_leave_no_folder(tmp_path, corpus):
    status, _, errors = run("speakers", "calibrate", manifest(tmp_path, corpus[:2]), cwd=tmp_path)
    assert (status, "with two recordings each" in errors, (tmp_path / "calibrated").exists()) == (1, True, False)
