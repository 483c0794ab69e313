"""Other people's models, and voiceprints that outlive their model's time as the default."""

import huggingface_hub
import kaldi_native_fbank
import numpy as np
import onnx
import pytest

from earmark.common.assets import SPEAKER_MODEL
from earmark.common.units import HOP_SAMPLES, RATE
from earmark.errors import ModelError
from earmark.features.mel import kaldi_fbank
from earmark.models.graph_builder import Graph
from earmark.speakers import registry as registry_module
from earmark.speakers.embedding import windowed
from earmark.speakers.embedding.model import Phrase
from earmark.speakers.enrolment import listing
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.settings import SpeakerSettings
from tests.speakers.support import Live, add, diarize, order, talk, wav
from tests.support.sounds import cut_at_random, synthetic_english, tone


def write_foreign(path, input_name="feats", bins=80):
    """With the inputs and outputs of WeSpeaker's models. It embeds how much each band varies."""
    graph = Graph()
    features = graph.input(input_name, ["B", "T", bins])
    graph.output("embs", graph.op("ReduceL2", features, [1], keepdims=0), ["B", bins])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(graph.serialise())
    return path


def using(model, settings):
    registry = SpeakerRegistry(SpeakerSettings(model=str(model)), settings.data_folder)
    registry.refresh()
    return registry


@pytest.mark.parametrize("window", ["povey", "hamming"])
def test_the_filterbank_is_kaldis(window):
    samples, options = synthetic_english(1), kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, window, 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(RATE, (samples * 32768).tolist())
    expected = np.array([kaldi.get_frame(frame) for frame in range(kaldi.num_frames_ready)])
    assert kaldi_fbank(samples * 32768, window) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_windows_give_the_same_evidence_however_the_hops_are_batched(settings, tmp_path, seed):
    model = using(write_foreign(tmp_path / "any.onnx"), settings).model
    hops = list(synthetic_english(4).reshape(-1, HOP_SAMPLES))

    def evidence(batches):
        phrase, rows = Phrase(), []
        for batch in batches:
            phrase.length += len(batch)
            rows += model.embed({phrase: batch})[phrase]
        return np.array(rows)

    whole = evidence([hops])
    assert evidence(cut_at_random(hops, seed, pieces=8)) == pytest.approx(whole)
    assert (whole[:, 0].sum(), np.linalg.norm(whole[:, 2:], axis=1).sum()) == pytest.approx((4, 4))


@pytest.mark.parametrize(("input_name", "scale"), [("feats", 32768), ("x", 1)])
def test_each_makers_model_gets_samples_on_its_own_scale(settings, tmp_path, monkeypatch, input_name, scale):
    model, peaks = using(write_foreign(tmp_path / "any.onnx", input_name), settings).model, []
    monkeypatch.setattr(windowed, "kaldi_fbank", lambda *given: (peaks.append(given[0].max()), kaldi_fbank(*given))[1])
    model.embed({Phrase(5): list(tone(440, 0.5).reshape(5, -1))})
    assert peaks == pytest.approx([0.5 * scale], rel=0.01)


@pytest.mark.parametrize(("input_name", "window"), [("feats", "hamming"), ("x", "povey")])
def test_a_file_or_its_folder_replaces_the_embedding(settings, tmp_path, people, input_name, window):
    file = write_foreign(tmp_path / "model" / "any.onnx", input_name)
    registry = using(file, settings)
    assert (registry.model.card.filterbank, registry.model.id) == (window, using(file.parent, settings).model.id)
    assert len(add(registry, "ana", wav(people["ana"][0])).evidence) == 2 + 80
    assert diarize(registry, people["ana"][0])[1].results["speaker"].scores["ana"] > 0.95


def test_a_hub_name_is_downloaded_once(settings, tmp_path, monkeypatch):
    downloads = []

    def snapshot_download(repository, allow_patterns, local_files_only):
        if not local_files_only:
            downloads.append(repository)
            write_foreign(tmp_path / "hub" / "a.onnx"), write_foreign(tmp_path / "hub" / "b.onnx")
        if not downloads:
            raise FileNotFoundError
        return tmp_path / "hub"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    with pytest.raises(ModelError, match=r"it has a\.onnx, b\.onnx"):
        using("maker/model", settings)
    assert using("maker/model/b.onnx", settings).model.card.filterbank
    assert downloads == ["maker/model"]


def test_an_unusable_model_is_explained(settings, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for model, cause in (
        (tmp_path / "missing.onnx", "does not exist"),
        ("models/missing.onnx", "does not exist"),
        (tmp_path / "text.onnx", "not a usable ONNX model"),
        (write_foreign(tmp_path / "forty.onnx", bins=40), r"must take \[batch, frames, 80\]"),
    ):
        with pytest.raises(ModelError, match=cause):
            using(model, settings)


@pytest.fixture
def later_release(tmp_path, monkeypatch):
    """Ships a model that is as good, but whose embeddings are the opposite of today's."""

    def install():
        model = onnx.load(SPEAKER_MODEL / "model.onnx")
        last, output = model.graph.node[-1], model.graph.output[-1]
        signs = np.r_[1, 1, -np.ones(output.type.tensor_type.shape.dim[1].dim_value - 2)].astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(signs, "signs"))
        last.op_type = "Mul"
        last.input.append("signs")
        onnx.save(model, tmp_path / "model.onnx")
        (tmp_path / "card.json").write_bytes((SPEAKER_MODEL / "card.json").read_bytes())
        monkeypatch.setattr(registry_module, "SPEAKER_MODEL", tmp_path)

    return install


def test_voiceprints_outlive_their_model_and_it_goes_with_the_last(registry, settings, people, later_release):
    add(registry, "ana", wav(*people["ana"][:2]))
    later_release()
    later = SpeakerRegistry(settings.speakers, settings.data_folder)
    add(later, "carl", wav(*people["carl"][:2]))
    assert len({speaker.model_id for speaker in listing(later.store)}) == 2
    assert order(diarize(later, talk(people["ana"][2], people["carl"][2]))[1]) == ["ana", "carl"]

    add(later, "ana", wav(people["ana"][3]))
    assert later.models(later.gallery) == [later.model]
    with later.store.reading() as contents:
        assert list(contents.model_names()) == [later.model.id]


def test_another_models_voiceprint_reaches_an_open_stream(registry, settings, people, later_release):
    later_release()
    later = SpeakerRegistry(settings.speakers, settings.data_folder)
    live = Live(later)
    live.feed(talk(people["ana"][0], people["carl"][0]))
    add(registry, "ana", wav(*people["ana"][1:3]))
    later.refresh()
    assert live.speaker_after(people["ana"][3]).top == "ana"
