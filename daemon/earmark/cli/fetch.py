"""`earmark fetch`"""

import json
from pathlib import Path

from earmark.cli.options import Config
from earmark.errors import naming_file


def fetch(folder: Path | None = None, /, *, config: Config = None) -> None:
    """Download and prepare the models that the settings name, so that no start needs the internet.

    Args:
        folder: Put them here, to be copied to another machine. By default, they go into this machine's cache.
    """
    from earmark.common.atomic import staged
    from earmark.engine.loaders import (
        LOADERS,
        SECOND_OPINION,
        SECOND_PASS,
        first_models,
        may_have_second_opinion,
        prepare,
    )
    from earmark.models.card import CARD_FILE, GRAPH_FILE
    from earmark.settings import Settings
    from earmark.speakers.embedding.loading import named_files

    settings = Settings.load(config, cache_dir=folder)
    # A call may ask for a transcript, but that alone is not worth a large download.
    is_one_download = (
        may_have_second_opinion(settings) and settings.language.second_opinion == settings.transcript.model
    )
    prepare(settings, LOADERS if is_one_download else [*first_models(settings), SECOND_OPINION, SECOND_PASS])
    speakers = named_files(name, settings.speakers.threshold) if (name := settings.speakers.model) else None
    if not folder or not settings.cache_dir:
        print("The models are ready.")
        return

    folder = settings.cache_dir.resolve()
    paths = {"cache_dir": folder}
    if speakers:
        paths["speakers.model"] = model = folder / f"speakers-{speakers.id}"
        with naming_file(model):
            model.mkdir(exist_ok=True)
            with staged(model / CARD_FILE) as card, staged(model / GRAPH_FILE) as graph:
                graph.write_bytes(speakers.graph)
                card.write_text(speakers.card, "utf-8")
    print("# Copy the folder to a machine with this release of Earmark, and say where it is in that one's settings:")
    for key, path in paths.items():
        print(key, "=", json.dumps(str(path), ensure_ascii=False))
