"""What a call's events leave unsaid: why the rules above the one that routed it did not fit."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel

from earmark.events import Decision, Status
from earmark.history.calls import CallDetails
from earmark.publish.stream_view import FATAL_FAULTS
from earmark.routing.rules import routed
from earmark.routing.settings import Route, RoutingSettings

_NOT_CONDITIONS = {"name", "min_probability", "models"}


class Condition(BaseModel, use_attribute_docstrings=True):
    name: str
    """A key of the rule, or the name of one of the user's models."""
    wanted: Any


class PassedRule(BaseModel, use_attribute_docstrings=True):
    decision: int
    """The `seq` of the decision."""
    rule: int
    route: str
    min_probability: float
    unmet: list[Condition]


class ExplainedCall(CallDetails):
    is_cut_off: bool
    """A fault of Earmark's own ended it."""
    passed_rules: list[PassedRule]
    """By the present settings. A decision has none if those would now route it in another way."""

    @classmethod
    def of(cls, call: CallDetails, settings: RoutingSettings) -> Self:
        decisions = [event for event in call.events if isinstance(event, Decision)]
        return cls(
            **dict(call),
            is_cut_off=any(isinstance(event, Status) and event.code in FATAL_FAULTS for event in call.events),
            passed_rules=[rule for decision in decisions for rule in _passed_over(decision, settings)],
        )


def _passed_over(decision: Decision, settings: RoutingSettings) -> Iterator[PassedRule]:
    now = routed(decision, settings)
    if now.rule != decision.rule or (now.rule and now.route != decision.route):
        return
    for number, route in enumerate(settings.routes[: now.rule - 1 if now.rule else None], 1):
        if not route.triggers:  # Those wait for a phrase or a key, and are not tried.
            unmet = [condition for condition, alone in _conditions(route) if not _fits(alone, decision)]
            yield PassedRule(
                decision=decision.seq, rule=number, route=route.name, min_probability=route.min_probability, unmet=unmet
            )


def _conditions(route: Route) -> Iterator[tuple[Condition, Route]]:
    """Each with a rule that has no other."""
    bare = Route(name=route.name, min_probability=route.min_probability)
    for name, wanted in route.model_dump(exclude=_NOT_CONDITIONS, exclude_defaults=True).items():
        yield Condition(name=name, wanted=wanted), bare.model_copy(update={name: wanted})
    for name, wanted in route.models.items():
        yield Condition(name=name, wanted=wanted), bare.model_copy(update={"models": {name: wanted}})


def _fits(route: Route, decision: Decision) -> bool:
    return routed(decision, RoutingSettings(routes=(route,))).rule is not None
