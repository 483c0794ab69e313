import pytest

from earmark.ingest.options import CallOptions


def read(**parameters):
    options = CallOptions(("en", "es"), end_on_decision=False)
    return options, options.update(parameters)


@pytest.mark.parametrize("priors", ["fr:0.7,other:0.1", "French: 0.7; OTHER: .1", {"fr": 0.7, "other": "0.1"}])
@pytest.mark.parametrize("languages", ["fr,de", "FR German", ["fr-CA", "de"]])
def test_languages_and_priors_as_people_write_them(languages, priors):
    options, faults = read(priors=priors, languages=languages, end_on_decision="yes")
    assert (options, faults) == (CallOptions(("fr", "de"), True, priors={"fr": 0.7, "other": 0.1}), [])


@pytest.mark.parametrize(
    "parameters", [{"Deadline_Seconds": "3"}, {"decision.deadline_seconds": 3}, {"decision": {"deadline_seconds": 3}}]
)
def test_a_decision_setting_as_people_write_it(parameters):
    options, faults = read(**parameters)
    assert (options.decision, options.metadata, faults) == ({"deadline_seconds": 3}, {}, [])


def test_true_is_no_number():
    assert read(deadline_seconds=True)[1] == ["deadline_seconds: cannot be true or false"]


def test_an_empty_parameter_is_not_given():
    assert read(languages="", priors="", end_on_decision="") == read()


def test_the_rest_is_metadata_but_not_the_token_or_whole_objects():
    options, _ = read(caller="Ana", tries=2, vip=True, token="secret", sip={"headers": {"authorization": "secret"}})
    assert options.metadata == {"caller": "Ana", "tries": "2", "vip": "true"}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("languages", "en,spanich", "did you mean es"),
        ("priors", "es", "must look like"),
        ("priors", "es:0,7", "must look like"),
        ("priors", {"es": None}, "must look like"),
        ("priors", "es:70,en:30", "add up to at most 1"),
        ("priors", "es:nan", "from 0 to 1"),
        ("priors", "fr:0.5", "fr is not one of the candidate"),
        ("end_on_decision", "maybe", "true or false"),
        ("note", "x" * 500, "500 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_parameter_is_named_and_the_others_are_kept(name, value, cause):
    options, (fault,) = read(**{name: value}, caller="Ana")
    assert fault.startswith(name)
    assert cause in fault
    assert options == read(caller="Ana")[0]


def test_metadata_is_bounded():
    options, faults = read(**{f"key{number}": "value" for number in range(70)})
    assert (len(options.metadata), len(faults)) == (64, 6)


@pytest.mark.parametrize(
    ("name", "value", "meant"),
    [
        ("langauges", "fr,de", "languages"),
        ("langauges", ["fr", "de"], "languages"),
        ("LANGAUGES", "elvish", "languages"),
        ("langauge", "fr", "languages"),
        ("language", "fr", "languages"),
        ("priros", "es:0.7", "priors"),
        ("pasued", True, "paused"),
        ("speaker", 2, "speakers"),
        ("endOnDecision", "true", "end_on_decision"),
        ("default-route", "desk", "default_route"),
        ("decision.confidnce", "90", "confidence"),
        ("deadline_secs", 5, "deadline_seconds"),
    ],
)
def test_a_misspelt_parameter_is_named_but_is_no_fault(name, value, meant):
    options, faults = read(**{name: value})
    assert (options.warnings, faults) == ([f"{name} is not a call parameter; did you mean {meant}?"], [])
    assert options.languages == ("en", "es")


def test_real_metadata_is_not_taken_for_a_misspelling():
    real = {"speaker": "Ana", "speaker_id": "2", "request": "refund", "requestId": "1", "requester": "desk"}
    real |= {"priority": "1", "conference": "sales", "transcript": "https://example.com/1", "route": "a", "名前": "花"}
    options, faults = read(**real, Languages="fr", deadline_seconds=5)
    assert (options.metadata, options.warnings, faults) == (real, [], [])


def test_metadata_loses_its_control_and_direction_characters_and_nothing_else():
    given, kept = {"no\x1bte\n": "\u202a+44 20\u202c\x9b2J", "name": "علی\u200cرضا\r\nLeeds"}, CallOptions(())  # noqa: RUF001
    kept.update_strictly({}, given)
    assert read(**given)[0].metadata == kept.metadata == {"no?te?": "+44 20?2J", "name": given["name"]}
    assert read(**{"a\u202e\x1b": "x" * 500})[1][0].startswith("a?: ")
