"""Finds the speaker model that a setting names."""

import re
from pathlib import Path

from earmark.errors import ModelError, naming_file
from earmark.features.mel import KaldiWindow
from earmark.models.card import CARD_FILE, GRAPH_FILE
from earmark.models.downloads import without_leftovers
from earmark.models.network import Network
from earmark.speakers.embedding.model import ModelFiles, SpeakerCard, SpeakerModel
from earmark.speakers.embedding.streaming import StreamingModel
from earmark.speakers.embedding.windowed import WindowedModel
from earmark.speakers.scoring import ScoreCalibration

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.onnx))?")
_FOREIGN_SLOPE = 20
"""Such a model has no calibration. This makes a cosine 0.15 above the threshold worth 20 to 1."""
_RELIABILITY_AT_THREE_SECONDS = 2 / 3
"""`speakers.threshold` holds for 3 s on each side."""


def open_model(files: ModelFiles) -> SpeakerModel:
    is_windowed = SpeakerCard.model_validate_json(files.card).filterbank
    return WindowedModel(files) if is_windowed else StreamingModel(files)


def own_files(folder: Path, name: str) -> ModelFiles:
    return ModelFiles.of(name, SpeakerCard.read(folder), _read(folder / GRAPH_FILE))


def named_files(name: str, threshold: float) -> ModelFiles:
    """A model folder, an ONNX file, a folder with one such file, or a repository on the Hugging Face Hub."""
    path = Path(name).expanduser()
    if (path / CARD_FILE).exists():
        return own_files(path, name)
    if not path.exists():
        path = _download(name)
    graph = _read(_only_graph(path, name) if path.is_dir() else path)
    comparison = ScoreCalibration(slope=_FOREIGN_SLOPE, threshold=(threshold / _RELIABILITY_AT_THREE_SECONDS, 0, 0, 0))
    card = SpeakerCard(
        description=name,
        licence="its makers'",
        filterbank=_window(graph, name),
        comparison=comparison,
        within_stream=comparison,
    )
    return ModelFiles.of(name, card, graph)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    match = _HUB_NAME.fullmatch(name)
    if not match or match[1].endswith(".onnx"):
        raise ModelError(f"speakers.model: {name} does not exist")
    repository, file = match.groups("")
    for is_cached in (True, False):  # A cached copy is never updated: new weights would be another model.
        try:
            with without_leftovers(repository):
                folder = snapshot_download(repository, allow_patterns=file or "*.onnx", local_files_only=is_cached)
        except Exception as error:  # The hub's errors share no base class.
            if not is_cached:
                raise ModelError(f"speakers.model: {name} is not a path, and cannot be downloaded: {error}") from error
        else:
            if any(Path(folder).glob(file or "**/*.onnx")):
                break
    return Path(folder, file)


def _only_graph(folder: Path, name: str) -> Path:
    graphs = sorted(folder.rglob("*.onnx"))
    if len(graphs) != 1:
        found = ", ".join(str(graph.relative_to(folder)) for graph in graphs) or "none"
        raise ModelError(f"speakers.model: {name} must hold one .onnx file, or be followed by its name; it has {found}")
    return graphs[0]


def _window(graph: bytes, name: str) -> KaldiWindow:
    """WeSpeaker trains with a Hamming window, and calls its input `feats`. 3D-Speaker keeps Kaldi's default."""
    return "hamming" if "feats" in Network(graph, name).inputs else "povey"


def _read(path: Path) -> bytes:
    with naming_file(path, ModelError):
        return path.read_bytes()
