"""Writes a sample of each stored format, with a past release's code. It needs nats-server and the `test` extra.

The folder `1` came from these commands. It is never written again: a new format gets a folder of its own.

    mkdir past && git archive 65b385f | tar -x -C past && git archive 8ce010a tests/formats | tar -x -C past
    cd past && PYTHONPATH=daemon:training ../.venv/bin/python -m tests.formats.make ../tests/formats/1

The models are tiny and have arbitrary weights, but for those that `earmark train` makes. All audio is synthetic.
"""

import asyncio
import base64
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nats
import numpy as np
import soundfile

from earmark.common.assets import ADAPTERS, SPEAKER_MODEL, VOICE_MODEL
from earmark.common.units import HOP_SAMPLES, RATE
from earmark.language.whisper.adapter import Adapter, AdapterCard, fingerprint
from earmark.models.graph_builder import Graph
from earmark.speakers.embedding.model import SpeakerCard
from earmark.traits.model import STEP_FRAMES, VoiceCard
from tests.cluster.support import Nats
from tests.formats import probes
from tests.support.daemon import Daemon, listen, patched, run, wait_for
from tests.support.sounds import s16le
from tests.support.whisper import random_weights

SMALL_PIECES = patched("from earmark.cluster import voice_buckets\nvoice_buckets.LARGEST_PAYLOAD_BYTES = 1024")
NARROW_GRU = patched("""
from earmark_training.custom.families.architectures import BODIES, STEP_FRAMES, layers
BODIES["gru"] = lambda width: [
    layers.Reshape((-1, STEP_FRAMES * width)), layers.Dense(8, "relu"), layers.GRU(8, return_sequences=True)
]
""")
ABOUT = {"description": "A sample of a stored format.", "licence": "Apache-2.0", "credits": ["Earmark"]}
rng = np.random.default_rng(0)


def earmark(*arguments, **options):
    status, _, errors = run(*arguments, cwd=Path.cwd(), **options)
    assert status == 0, errors


def write_model(folder, card, graph):
    folder.mkdir()
    (folder / "model.onnx").write_bytes(graph.serialise())
    card.write(folder)


def speaker_model(folder):
    """It embeds the balance of a few bands, less that of the two voices together."""
    taps = np.cos(np.outer(np.linspace(0.1, 2.5, 8), np.arange(32))) * np.hanning(32)
    both = np.concatenate([probes.speech(language) for language in probes.TURNS]).reshape(-1, HOP_SAMPLES)
    bands = np.array([[np.linalg.norm(np.convolve(hop, tap, "valid")) for tap in taps] for hop in both])
    graph = Graph()
    samples = graph.op("Unsqueeze", graph.input("samples", ["B", HOP_SAMPLES]), [1])
    levels = graph.op("ReduceL2", graph.op("Conv", samples, taps[:, None]), [2], keepdims=0)
    balance = graph.op("Sub", levels, graph.op("Mul", graph.op("ReduceSum", levels, [1]), bands.sum(0) / bands.sum()))
    padded = graph.op("Pad", balance, [0, 2, 0, 0])
    graph.output("evidence", graph.op("Add", padded, np.r_[0.1, np.zeros(9)]), ["B", 10])
    graph.output("next_state", graph.input("state", ["B", 1]), ["B", 1])
    card = SpeakerCard.read(SPEAKER_MODEL)
    one_voice = card.within_stream.model_copy(update={"slope": 0.5})
    write_model(folder, card.model_copy(update=ABOUT | {"measured": {}, "within_stream": one_voice}), graph)


def foreign_model(path):
    """With WeSpeaker's inputs and outputs."""
    graph = Graph()
    spread = graph.op("ReduceL2", graph.input("feats", ["B", "T", 80]), [1], keepdims=0)
    graph.output("embs", graph.op("Sub", spread, graph.op("ReduceMean", spread, [1])), ["B", 80])
    path.write_bytes(graph.serialise())


def voice_model(folder):
    card, graph = VoiceCard.read(VOICE_MODEL).model_copy(update=ABOUT | {"measured": {}}), Graph()
    frames = graph.input("features", ["B", "T", card.features.size])
    steps = graph.op("Reshape", frames, [0, -1, STEP_FRAMES, card.features.size])
    weights = rng.normal(0, 0.002, (card.features.size, 12))
    traits = graph.op("MatMul", graph.op("ReduceMean", steps, [2], keepdims=0), weights)
    graph.output("speech", graph.op("Sigmoid", graph.op("ReduceMax", traits, [2], keepdims=0)), ["B", "S"])
    graph.output("traits", traits, ["B", "S", 12])
    graph.output("next_state", graph.input("state", ["B", 1]), ["B", 1])
    write_model(folder, card, graph)


def adapter(folder):
    fitted = ABOUT | {"measured": {}, "fingerprint": fingerprint(random_weights())}
    card = AdapterCard.read(ADAPTERS[0]).model_copy(update=fitted)
    Adapter(card).write(folder)
    size = len(probes.adapted_whisper(folder, Path.cwd()).raw(probes.hum())[1])
    shapes = {"decoder.layer_norm.bias": 128, "language.bias": 99, "traits.centre": size, "traits.bias": 9}
    tensors = {name: rng.normal(0, 1, shape) for name, shape in shapes.items()}
    Adapter(card, tensors | {"traits.matrix": rng.normal(0, 0.02, (size, 9))}).write(folder)


def trained(folder, name, family):
    for language in probes.TURNS:
        Path("clips", language).mkdir(parents=True, exist_ok=True)
        for start in range(8):
            soundfile.write(f"clips/{language}/{start}.wav", probes.speech(language, start, 1), RATE)
    options = f"--name {name} --out {folder.name} --model {family} --kind speech --window 1 --steps 200 --threads 1"
    earmark("train", "clips", *options.split(), "--augment", "none", command=NARROW_GRU)
    folder.mkdir()
    for file in ("card.json", "model.onnx"):
        shutil.copy(Path(folder.name, file), folder)


def stores(out):
    """One by itself, and the same after it has been a replica's."""
    for name, language, model in (("Reception", "en", "speaker-model"), ("Réserve / 2", "ru", "foreign.onnx")):
        soundfile.write("voice.wav", probes.speech(language), RATE)
        earmark("speakers", "add", name, "voice.wav", env={"EARMARK_SPEAKERS__MODEL": model})
    shutil.copy("data/speakers.sqlite", out / "speakers.sqlite")

    with Nats(Path("nats")) as server:
        env = {"EARMARK_CLUSTER__NATS": server.url, "EARMARK_DATA_DIR": str(Path("data").resolve())}
        config = 'routes = [{ name = "english", language = "en" }]'
        with Daemon("--languages", "en,ru", config=config, env=env, command=SMALL_PIECES) as daemon:
            wait_for(lambda: len(asyncio.run(buckets(server))["voices"]) == 2, "the voices")
            daemon.http.patch("/v1/speakers/Reception", json={"new_name": "Sales"}).raise_for_status()
            query = "rate=16000&encoding=s16le&stream=call.42"
            events = listen(daemon, [s16le(probes.speech("en", seconds=4))], query)
        (out / "buckets.json").write_text(json.dumps(asyncio.run(buckets(server)), indent=1) + "\n")
    shutil.copy("data/speakers.sqlite", out / "replica.sqlite")
    return {event["type"]: event for event in events if event["type"] in ("start", "decision", "end")}


async def buckets(server):
    """Each value as it is in NATS, in base64."""
    found = {"voices": {}, "models": {}, "streams": {}}
    async with await nats.connect(server.url) as client:
        for stream in await client.jetstream().streams_info():
            name = stream.config.name.removeprefix("KV_earmark-")
            if name in found and stream.state.messages:
                bucket = await client.jetstream().key_value(f"earmark-{name}")
                for key in await bucket.keys():
                    found[name][key] = base64.b64encode((await bucket.get(key)).value).decode()
    return found


def main(out):
    out.mkdir()
    speaker_model(out / "speaker-model")
    shutil.copytree(out / "speaker-model", "speaker-model")
    foreign_model(Path("foreign.onnx"))
    voice_model(out / "voice-model")
    adapter(out / "adapter")
    trained(out / "language-svm", "language", "svm")
    trained(out / "accent-gru", "accent", "gru")
    expected = {
        "call": stores(out),
        "adapter": probes.adapter(out / "adapter", Path.cwd()),
        "speaker-model": probes.speaker(out / "speaker-model"),
        "voice-model": probes.voice(out / "voice-model"),
        **{name: probes.custom(out / name) for name in ("language-svm", "accent-gru")},
        **{name: probes.voiceprints(out / name) for name in ("speakers.sqlite", "replica.sqlite")},
    }
    (out / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(part).resolve()) for part in ("daemon", "training"))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(destination)
