"""Joins several daemons through NATS. A daemon that works alone imports no more than this file."""

from earmark.server.services import Services
from earmark.settings import ClusterSettings


def check(settings: ClusterSettings) -> None:
    """A wrong setting stops the start. A NATS server that is down does not."""
    if settings.nats:
        from earmark.server.cluster.link import Link

        Link(settings)


def join(services: Services) -> None:
    """Before any stream opens."""
    if services.settings.cluster.nats:
        from earmark.server.cluster.replica import Replica

        services.cluster = Replica(services)


async def leave(services: Services) -> None:
    """After every stream has ended."""
    await services.cluster.leave()
