"""`earmark speakers`"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from earmark.cli.options import Config
from earmark.errors import DaemonError, StoreError, naming_file

if TYPE_CHECKING:
    from earmark.audio.files import Recording
    from earmark.speakers.store import Store

_FEWEST_TO_CALIBRATE = 8
"""A fit to fewer speakers is worse than none."""

app = App(name="speakers", help="Enrol voices, so that they are named. A running daemon follows at once.")


@app.command
def add(name: str, file: list[Path], /, *, config: Config = None, replace: bool = False) -> None:
    """Enrol a voice from five seconds or more of its speech, or add to one that is enrolled.

    Args:
        name: Any text.
        file: Recordings of that person alone, folders of them, or `-` for standard input.
        replace: Forget what was enrolled under this name.
    """
    from earmark.engine.engine import Engine
    from earmark.engine.models import Models
    from earmark.engine.offline import voice_evidence
    from earmark.settings import Settings
    from earmark.speakers.enrolment import enrol
    from earmark.speakers.scoring import SECONDS
    from earmark.speakers.store import checked_name

    name, settings = checked_name(name), Settings.load(config)
    models = Models.for_voices(settings)
    evidence = voice_evidence(_recordings(file), Engine(models, settings))
    voiceprint = enrol(models.registry, name, evidence, replace=replace)
    print(f"{name!r} is enrolled, with {voiceprint.evidence[SECONDS]:.1f} s of speech.")


@app.command(name="list")
def show(*, config: Config = None, json: bool = False) -> None:
    """List the enrolled voices.

    Args:
        json: One line of JSON for each.
    """
    from earmark.common.text import printable
    from earmark.speakers.enrolment import listing

    speakers = listing(_store(config))
    if not speakers:
        print("Nobody is enrolled. Try `earmark speakers add NAME FILE`.", file=sys.stderr)
    width = max((len(speaker.name) for speaker in speakers), default=0)
    for one in speakers:
        row = f"{one.name:{width}}  {one.seconds:6.1f} s  {one.enrolled_at:%Y-%m-%d}  {one.model} ({one.model_id[:8]})"
        print(one.model_dump_json() if json else printable(row))


@app.command
def remove(name: str, /, *, config: Config = None) -> None:
    """Erase a voiceprint, and its name from the history of calls."""
    with _store(config).writing() as contents:
        contents.remove(name)
    _update_history(config)


@app.command
def rename(name: str, new_name: str, /, *, config: Config = None) -> None:
    """Give an enrolled voice another name."""
    with _store(config).writing() as contents:
        contents.rename(name, new_name)
    _update_history(config)


@app.command(name="export")
def export_voices(file: Path, /, *name: str, config: Config = None) -> None:
    """Write voiceprints, with the models that made them, to a new file.

    Args:
        name: By default, everyone.
    """
    from earmark.common.atomic import staged
    from earmark.speakers.store import Store

    if file.exists():
        raise StoreError(f"{file} exists already; choose another name or remove it")
    with naming_file(file):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with staged(file) as partial:
            try:
                names = Store(partial).copy_from(_store(config), name)
            except StoreError as error:
                raise StoreError(str(error).replace(str(partial), str(file))) from error
    print(f"Voices exported: {len(names)}")


@app.command(name="import")
def import_voices(file: Path, /, *name: str, config: Config = None, replace: bool = False) -> None:
    """Enrol the voices in an exported file.

    Args:
        name: By default, everyone.
        replace: Overwrite voices of the same name. Otherwise a clash imports nobody.
    """
    from earmark.speakers.store import Store

    if not file.is_file():
        raise StoreError(f"{file}: no such file")
    print(f"Voices imported: {len(_store(config).copy_from(Store(file), name, replace=replace))}")


@app.command
def calibrate(manifest: Path, /, *, out: Path = Path("calibrated"), config: Config = None) -> None:
    """Fit the speaker model's probabilities to your own recordings. Enrolled voices stay as they are.

    Args:
        manifest: A CSV file with `path` and `speaker`, and perhaps `gender`, with several recordings of each speaker.
        out: The model folder to create.
    """
    from earmark.common.atomic import staged
    from earmark.datasets.manifest import read_manifest
    from earmark.engine.models import Models
    from earmark.evaluation.speaker_calibration import calibrated
    from earmark.models.card import GRAPH_FILE
    from earmark.settings import Settings

    if out.exists():
        raise StoreError(f"{out} exists already; choose another folder with --out, or remove it")
    clips = read_manifest(manifest)
    recordings = Counter(clip.speaker for clip in clips if clip.speaker)
    if (count := sum(own > 1 for own in recordings.values())) < _FEWEST_TO_CALIBRATE:
        raise StoreError(
            f"{manifest}: calibration needs {_FEWEST_TO_CALIBRATE} `speaker`s with two recordings each, and has {count}"
        )
    models = Models.for_voices(Settings.load(config))
    card = calibrated(models, clips)
    with naming_file(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with staged(out) as folder:
            folder.mkdir()
            (folder / GRAPH_FILE).write_bytes(models.registry.model.files.graph)
            card.write(folder)
    print(
        f"# To use it, put this in the settings:\n[speakers]\nmodel = {dumps(str(out.resolve()), ensure_ascii=False)}"
    )


@app.command(name="name")
def name_voice(
    stream: str, voice: str, name: str, /, *, config: Config = None, port: int | None = None, replace: bool = False
) -> None:
    """Enrol a voice that the daemon is hearing now.

    Args:
        stream: An open stream, such as `mic`.
        voice: What it is called there, such as `unknown-1`.
        port: The port of the daemon on this machine.
        replace: Forget what was enrolled under this name.
    """
    from urllib.parse import quote

    import httpx

    from earmark.api.address import local_trust
    from earmark.settings import Settings

    settings = Settings.load(config, port=port)
    headers = {"Authorization": f"Bearer {token}"} if (token := settings.token_for("voices")) else {}
    url = f"{settings.local_url}/v1/streams/{quote(stream, safe='', errors='replace')}/speakers"
    try:
        body = {"voice": voice, "name": name, "replace": replace}
        response = httpx.post(
            url, json=body, headers=headers, timeout=60, trust_env=False, verify=local_trust(settings) or True
        )
        answer = response.json()
    except (httpx.HTTPError, ValueError) as error:
        raise DaemonError(f"cannot reach a daemon at {settings.local_url}: {error}") from error
    if not response.is_success:
        raise DaemonError(answer["detail"])
    print(f"{answer['name']!r} is enrolled, with {answer['seconds']} s of speech.")


def _store(config: Path | None) -> "Store":
    from earmark.settings import Settings
    from earmark.speakers.store import STORE_FILE, Store

    return Store(Settings.load(config).data_folder / STORE_FILE)


def _update_history(config: Path | None) -> None:
    """No daemon may be running to do so."""
    from earmark.history.store import HistoryStore
    from earmark.history.voices import NameChanges
    from earmark.service.data_folder import claimed, is_running
    from earmark.settings import Settings

    history = HistoryStore((settings := Settings.load(config)).data_folder)
    if history.awaits_migration and is_running(settings):  # That daemon follows by itself.
        return
    (changes := NameChanges(history, _store(config))).apply()
    # A daemon needs the former names for the calls that it has yet to write.
    with suppress(DaemonError), claimed(settings.data_folder):
        if not history.waiting_file.exists():
            changes.forget()


def _recordings(paths: list[Path]) -> Iterator["Recording"]:
    from earmark.audio.files import Recording
    from earmark.audio.folders import recordings_at

    for path in paths:
        for file in recordings_at(path):
            with Recording(sys.stdin.buffer if file == Path("-") else file, str(file)) as recording:
                yield recording
