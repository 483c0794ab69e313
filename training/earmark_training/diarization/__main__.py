"""`python -m earmark_training.diarization MANIFEST --out DIR`"""

from pathlib import Path

from earmark.datasets.manifest import read_manifest
from earmark_training.cache import cached, digest, work_folder
from earmark_training.command import log, prepare, run
from earmark_training.corpus import held_out_speakers
from earmark_training.diarization.examples import Example, examples
from earmark_training.diarization.fit import fit_model, search

_HELD_OUT_SHARES = {1: 0.2, 2: 0.2, 3: 0.08, 4: 0.05}
"""How many conversations of each size there are to search on, as a share of those to fit on."""


def train(manifest: Path, *, out: Path, conversations: int = 400, seed: int = 0, work: Path | None = None) -> None:
    """Fit the diarization model on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The model folder to create.
        conversations: How many to splice.
        seed: For the splicing.
        work: Where features are kept. By default, in the user's cache.
    """
    prepare(out, threads=1)
    clips = [
        clip for clip in read_manifest(manifest) if clip.split in ("train", "") and clip.is_speech and clip.speaker
    ]
    held_out = held_out_speakers(sorted({clip.speaker for clip in clips}))

    def part(is_held_out: bool, size: int, count: int) -> list[Example]:
        log.info("splicing %d conversations of %d", count, size)
        own = [clip for clip in clips if (clip.speaker in held_out) == is_held_out]
        path = work_folder(work) / f"conversations-{digest((own, size, count, seed))}"
        return cached(path, lambda: examples(own, size, count, seed))

    model = fit_model(
        part(False, 3, conversations), f"Who speaks when, fitted on {conversations} spliced conversations."
    )
    unseen = [one for size, share in _HELD_OUT_SHARES.items() for one in part(True, size, round(share * conversations))]
    out.mkdir(parents=True, exist_ok=True)
    (search(model, unseen) if unseen else model).write(out)
    log.info("wrote %s", out)


if __name__ == "__main__":
    run(train)
