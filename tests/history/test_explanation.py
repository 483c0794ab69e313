from earmark.events import FORGOTTEN, Status
from earmark.history.entry import CALLER
from earmark.history.explanation import ExplainedCall
from earmark.history.recent import Recent
from earmark.history.store import HistoryStore
from earmark.routing.settings import RoutingSettings
from tests.history.support import change_of, events_of, keep

RULES = [
    {"name": "agent", "digits": "0"},
    {"name": "vip", "language": "es", "speaker": "Ada", "mixed": False, "models": {"mood": "angry"}},
    {"name": "london", "language": "en"},
    {"name": "es", "language": "es"},
    {"name": "later", "language": "fr"},
]


def test_each_rule_above_the_one_that_routed_names_what_it_missed_unless_the_rules_have_changed(tmp_path):
    events, store = events_of("a"), HistoryStore(tmp_path)
    events[2].rule = 4
    call = store.details(*keep(store, events))
    passed = ExplainedCall.of(call, RoutingSettings(routes=RULES)).passed_rules
    unmet = {rule.route: [condition.name for condition in rule.unmet] for rule in passed}
    assert unmet == {"vip": ["speaker", "mood"], "london": ["language"]}
    assert ExplainedCall.of(call, RoutingSettings(routes=RULES[1:])).passed_rules == []


def test_a_call_that_was_killed_before_its_decision_keeps_the_speech_that_was_heard():
    change = change_of(events_of("a")[:2])
    *_, (_, end) = Recent(change.row, {CALLER: [event for _, event in change.events]}).ending().events
    assert (end.speech_seconds, end.results["language"].top, end.results["gender"]) == (2, "es", None)


def test_a_killed_call_does_not_end_with_what_it_was_told_to_forget():
    events = [*events_of("a")[:3], Status(code=FORGOTTEN, message="", seq=3, time=3)]
    *_, (_, end) = Recent(change_of(events[:3]).row, {CALLER: events}).ending().events
    assert (end.speech_seconds, end.results["language"], end.results["speaker"]) == (0, None, None)
