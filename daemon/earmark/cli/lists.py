"""`earmark devices` and `earmark languages`"""


def devices() -> None:
    """List the audio inputs, for `--source mic:NAME`."""
    from earmark.ingest.microphone.devices import inputs

    lines = [f"{d.name}: {d.rate} Hz, {d.channels} channels{' (default)' * d.is_default}" for d in inputs()]
    print("\n".join(lines) or "No microphone was found. `earmark serve --source demo` needs none.")


def languages() -> None:
    """List the codes for `--languages`."""
    from earmark.language.codes import NAMES

    print("\n".join(f"{code:4}{name}" for code, name in sorted(NAMES.items())))
