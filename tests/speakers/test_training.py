import sys

from earmark.datasets.manifest import read_manifest
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.settings import SpeakerSettings
from tests.speakers.support import add, diarize, wav
from tests.support.daemon import run
from tests.support.needs import CORPUS


def test_a_model_trained_on_a_few_speakers_tells_others_apart(tmp_path, people, registry):
    """The `dev` row has no file, so a command that touched it would fail."""
    clips = [clip for clip in read_manifest(CORPUS / "manifest.csv") if (clip.set, clip.split) == ("an4", "train")]
    speakers = sorted({clip.speaker for clip in clips})[:8]
    chosen = [clip for speaker in speakers for clip in [clip for clip in clips if clip.speaker == speaker][:2]]
    rows = [f"{clip.path},train,{clip.speaker}" for clip in chosen]
    (tmp_path / "few.csv").write_text("\n".join(["path,split,speaker", *rows, "gone.wav,dev,x"]))
    command = [sys.executable, "-m", "earmark_training.speaker"]
    status, _, errors = run(*["few.csv", "--out", "m", "--work", "w", "--hearings", "2"], cwd=tmp_path, command=command)
    assert status == 0, errors

    own = SpeakerRegistry(SpeakerSettings(model=str(tmp_path / "m")), tmp_path)
    assert own.turn_model.id == own.model.id != registry.model.id
    add(own, "ana", wav(people["ana"][0]))
    same, other = (diarize(own, people[name][1])[1].results["speaker"].scores["ana"] for name in ("ana", "carl"))
    assert same > other
