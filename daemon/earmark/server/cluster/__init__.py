"""Joins several daemons through NATS."""

from earmark.server.services import Services


def join(services: Services) -> None:
    """Before any stream opens."""


async def leave(services: Services) -> None:
    """After every stream has ended."""
