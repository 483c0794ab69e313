"""`earmark doctor`"""

import sys

from earmark.cli.options import Config


def doctor(*, config: Config = None) -> None:
    """Check the settings, ports, models and devices that `earmark serve` would use. Exits with 1 if one fails."""
    from earmark.common.text import printable
    from earmark.service.doctor import examine

    has_failed = False
    for subject, verdict, message in examine(config):
        print(printable(f"{verdict:8}{subject:13}{message}"), flush=True)
        has_failed |= verdict == "failed"
    sys.exit(int(has_failed))
