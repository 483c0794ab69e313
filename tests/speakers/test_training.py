import shutil
import sys

from earmark import Classifier, Settings
from earmark.common.assets import DIARIZATION_MODEL
from earmark.common.units import RATE
from earmark.datasets.manifest import read_manifest
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.settings import SpeakerSettings
from earmark_training.corpus import held_out_speakers
from tests.speakers.support import add, diarize, order, talk, wav
from tests.support.daemon import run
from tests.support.needs import CORPUS


def test_a_model_trained_on_a_few_speakers_tells_others_apart(tmp_path, people, registry):
    """The `dev` row has no file, so a command that touched it would fail."""
    clips = [clip for clip in read_manifest(CORPUS / "manifest.csv") if (clip.set, clip.split) == ("an4", "train")]
    speakers = sorted({clip.speaker for clip in clips})[:8]
    chosen = [clip for speaker in speakers for clip in [clip for clip in clips if clip.speaker == speaker][:4]]
    rows = [f"{clip.path},train,{clip.speaker}" for clip in chosen]
    (tmp_path / "few.csv").write_text("\n".join(["path,split,speaker", *rows, "gone.wav,dev,x"]))
    command = [sys.executable, "-m", "earmark_training.speaker"]
    status, _, errors = run(*["few.csv", "--out", "m", "--work", "w", "--hearings", "2"], cwd=tmp_path, command=command)
    assert status == 0, errors

    own = SpeakerRegistry(SpeakerSettings(model=str(tmp_path / "m")), tmp_path)
    assert own.shipped.id == registry.model.id != own.model.id
    add(own, "bea", wav(people["bea"][0]))
    same, other = (diarize(own, people[name][1])[1].results["speaker"].scores["bea"] for name in ("bea", "carl"))
    assert same > other


def test_a_diarization_model_fitted_on_a_few_conversations_follows_others(tmp_path, people):
    clips = [clip for clip in read_manifest(CORPUS / "manifest.csv") if (clip.set, clip.split) == ("an4", "train")]
    rows = [f"{clip.path},train,{clip.speaker},{clip.seconds}" for clip in clips]
    (tmp_path / "few.csv").write_text("\n".join(["path,split,speaker,seconds", *rows, "gone.wav,dev,x,9"]))
    command = [sys.executable, "-m", "earmark_training.diarization"]
    status, _, errors = run(
        "few.csv", "--out", "m", "--work", "w", "--conversations", 12, cwd=tmp_path, command=command
    )
    assert status == 0, errors
    settings = Settings(data_dir=tmp_path, language={"model": "light"}, speakers={"diarization": tmp_path / "m"})
    end = Classifier(settings).classify(talk(*people["ana"][:2], *people["carl"][:2]), rate=RATE, speakers=2)
    assert order(end) == ["unknown-1", "unknown-2"]


def test_a_second_pass_fitted_on_a_few_conversations_follows_others(tmp_path, people, second_pass):
    clips = [clip for clip in read_manifest(CORPUS / "manifest.csv") if (clip.set, clip.split) == ("an4", "train")]
    speakers = sorted({clip.speaker for clip in clips})
    few = {*speakers[:36], *held_out_speakers(speakers)}
    rows = [f"{clip.path},train,{clip.speaker},{clip.seconds}" for clip in clips if clip.speaker in few]
    (tmp_path / "few.csv").write_text("\n".join(["path,split,speaker,seconds", *rows, "gone.wav,dev,x,9"]))
    shutil.copytree(DIARIZATION_MODEL, tmp_path / "m", ignore=shutil.ignore_patterns("second-pass"))
    arguments = "few.csv", "--out", "m/second-pass", "--work", "w", "--conversations", 12
    status, _, errors = run(*arguments, cwd=tmp_path, command=[sys.executable, "-m", "earmark_training.second_pass"])
    assert status == 0, errors
    own = {"diarization": tmp_path / "m", "second_pass": "best"}
    classifier = Classifier(Settings(data_dir=tmp_path, language={"model": "light"}, speakers=own))
    end = classifier.classify(talk(*people["ana"][:2], *people["carl"][:2]), rate=RATE, speakers=2)
    assert classifier._models.optional.second_pass()
    assert order(end) == ["unknown-1", "unknown-2"]
