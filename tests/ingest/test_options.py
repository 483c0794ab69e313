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
