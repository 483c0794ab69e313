"""Turns a decision into the name of a route."""

from collections.abc import Collection, Iterable

from earmark.events import OTHER, Decision, Result
from earmark.routing.settings import Route, RoutingSettings


def choose_route(decision: Decision, settings: RoutingSettings) -> str:
    """The first rule that fits, or the default route. With no rules, each language is its own route."""
    if not settings.routes and decision.language not in (None, OTHER):
        return decision.language
    fitting = (route.name for route in settings.routes if not route.triggers and _fits(route, decision))
    return next(fitting, settings.decision.default_route)


def triggered_route(decision: Decision, routes: Iterable[Route], triggers: Collection[str]) -> str | None:
    """The first rule that fits, of those that name one of the phrases that were `said` or of the `digits`."""
    naming = (route for route in routes if {*(getattr(route, decision.reason) or ())} & {*triggers})
    return next((route.name for route in naming if _fits(route, decision)), None)


def _fits(route: Route, decision: Decision) -> bool:
    return (
        (route.language is None or decision.language in route.language)
        and (route.reason is None or decision.reason in route.reason)
        and route.mixed in (None, decision.mixed)
        and decision.confidence >= route.min_confidence
        and all(
            _probability(decision.results.get(name), labels) > route.min_probability
            for name, labels in route.wanted_labels.items()
        )
    )


def _probability(result: Result | None, labels: Collection[str]) -> float:
    """Of any of the labels: an age is spread over several classes, and the top one alone says little."""
    return sum(result.probs.get(label, 0) for label in labels) if result else 0
