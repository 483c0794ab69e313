"""How models that `earmark train` makes do on the corpus: their accuracy, `other`, and adapted language models.

Run it from the checkout, with the `train` extra: `python -m benchmarks.own_models MANIFEST FOLDER [TASKS]`.
The `dev` clips that the language tasks train on stand for a user's calls. None of these models is shipped.
"""

import random
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cyclopts

from earmark import Classifier, Settings
from earmark.common.spreadsheet import csv_line
from earmark.custom.card import CustomCard
from earmark.datasets.manifest import Clip, read_manifest
from earmark.events import OTHER

_CALLS_A_LANGUAGE, _MOST_TESTED, _MOST_FOREIGN = 20, 25, 30


class Task(NamedTuple):
    name: str
    rows: Sequence[tuple[Clip, str, str]]
    """Each with its label and its split."""
    foreign: dict[str, list[Clip]]


def measure(manifest: Path, folder: Path, /, *tasks: str, options: str = "", seed: int = 0) -> None:
    """Train each task's model, and print its figures.

    Args:
        folder: For the tables and the models.
        tasks: By default all.
        options: For `earmark train`.
        seed: Chooses the speakers that the language tasks train on.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for title, task in _tasks(read_manifest(manifest), seed).items():
        if title in (tasks or [title]):
            print(f"\n## {title}", flush=True)
            rows = [
                ("path", "label", "speaker", "split"),
                *((c.path.resolve(), label, c.speaker, split) for c, label, split in task.rows),
            ]
            (table := folder / f"{title}.csv").write_text("".join(csv_line(*row) for row in rows), newline="")
            command = ["train", table, "--name", task.name, "--out", folder / title, "--overwrite", *options.split()]
            subprocess.run([sys.executable, "-m", "earmark", *command], check=True)
            for card in map(CustomCard.read, sorted((folder / title).glob("families/*"))):
                print(f"Test accuracy of {card.family}: {card.measured['test_accuracy']:.1%}", flush=True)
            classifier = Classifier(Settings(models=[folder / title], language={"model": "light"}))
            for kind, clips in task.foreign.items():
                results = [classifier.classify(clip.path).results[task.name] for clip in clips]
                rejected = sum(result is None or result.top == OTHER for result in results)
                print(f"{kind}: {rejected} of {len(clips)} get no class ({results.count(None)} not heard)", flush=True)


def _tasks(clips: Sequence[Clip], seed: int) -> dict[str, Task]:
    def tested(name: str, keep: Callable[[Clip], bool] = lambda clip: True) -> list[Clip]:
        found = [clip for clip in clips if (clip.set, clip.split) == (name, "dev") and keep(clip)]
        return random.Random(0).sample(found, min(len(found), _MOST_FOREIGN))

    def given(name: str, labels: Sequence[str] = ()) -> list[tuple[Clip, str, str]]:
        own = (clip for clip in clips if clip.set == name and clip.label in (labels or [clip.label]))
        return [(clip, clip.label, "test" if clip.split == "dev" else "train") for clip in own]

    def calls(sets: Sequence[str], languages: Sequence[str]) -> list[tuple[Clip, str, str]]:
        own = [clip for clip in clips if clip.set in sets and clip.split == "dev"]
        return [row for code in languages for row in _by_speaker([clip for clip in own if clip.language == code], seed)]

    sounds, digits = sorted({clip.label for clip in clips if clip.set == "esc10"})[::2], [*"02468"]
    speech, birds = tested("commonvoice"), tested("birds10")
    other_sounds, other_digits = (
        tested("esc10", lambda c: c.label not in sounds),
        tested("digits", lambda c: c.label not in digits),
    )
    return {
        "birds3": Task("bird", given("birds3"), {"other birds": birds, "sounds": tested("esc10"), "speech": speech}),
        "sounds5": Task(
            "sound", given("esc10", sounds), {"other sounds": other_sounds, "birds": birds, "speech": speech}
        ),
        "digits5": Task("digit", given("digits", digits), {"other digits": other_digits, "speech": speech}),
        "commonvoice": Task("language", calls(["commonvoice"], ["zh", "yue", "lt", "cs", "br", "fa"]), {}),
        "urdu-hindi": Task("language", calls(["urdu-talkshows", "hindi-read"], ["ur", "hi"]), {}),
    }


def _by_speaker(clips: list[Clip], seed: int) -> Iterator[tuple[Clip, str, str]]:
    """Twenty to train on, from half of the speakers or as many more as that takes. The others are the test."""
    chance, speakers = random.Random(seed), sorted({clip.speaker for clip in clips})
    chance.shuffle(speakers)
    chance.shuffle(clips)
    known = speakers[: len(speakers) // 2]
    while sum(clip.speaker in known for clip in clips) < _CALLS_A_LANGUAGE and len(known) < len(speakers) - 1:
        known = speakers[: len(known) + 1]
    for split, most in (("train", _CALLS_A_LANGUAGE), ("test", _MOST_TESTED)):
        own = [clip for clip in clips if (clip.speaker in known) == (split == "train")]
        yield from ((clip, clip.language, split) for clip in own[:most])


if __name__ == "__main__":
    cyclopts.run(measure)
