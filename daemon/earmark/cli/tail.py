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
    reconnect: bool = False,
) -> None:
    """Follow a daemon's events. The token, if any, comes from the settings.

    Args:
        url: The daemon, such as http://127.0.0.1:8765. By default, the one that the settings describe.
        port: The port of a daemon on this machine.
        stream: Only this stream.
        types: Only these types, such as decision,turn.
        json: Print every event as one line of JSON. Otherwise a stream's updates show once a second.
        reconnect: Outlast the daemon's restarts, and catch up on what was missed.
    """
    from earmark.api.address import Address
    from earmark.api.client import subscribe
    from earmark.reports.wording import describe
    from earmark.settings import Settings

    at = Address.of(Settings.load(config, port=port), url, "events")
    for event in subscribe(at.url, stream=stream, types=types, token=at.token, tls=at.tls, reconnect=reconnect):
        if json:
            print(event.model_dump_json(), flush=True)
        elif event.type != "update" or event.time.is_integer():
            print(describe(event), flush=True)
