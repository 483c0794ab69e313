"""`earmark tail`"""

from earmark.cli.options import Config


def tail(
    url: str | None = None,
    *,
    config: Config = None,
    port: int | None = None,
    stream: str | None = None,
    types: str = "",
    json: bool = False,
) -> None:
    """Follow a daemon's events. The token, if any, comes from the settings.

    Args:
        url: The daemon, such as http://127.0.0.1:8765. By default, the one that the settings describe.
        port: The port of a daemon on this machine.
        stream: Only this stream.
        types: Only these types, such as decision,turn.
        json: Print every event as one line of JSON. Otherwise a stream's updates show once a second.
    """
    from earmark.api.client import local_trust, subscribe
    from earmark.reports.wording import describe
    from earmark.settings import Settings

    settings = Settings.load(config, port=port)
    url, tls = (url, None) if url else (settings.local_url, local_trust(settings))
    for event in subscribe(url, stream=stream, types=types, token=settings.token_for("events"), tls=tls):
        if json:
            print(event.model_dump_json(), flush=True)
        elif event.type != "update" or event.time.is_integer():
            print(describe(event), flush=True)
