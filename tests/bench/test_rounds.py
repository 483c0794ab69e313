import pytest

from earmark.bench.rounds import Round, verdict


@pytest.mark.parametrize("fault", [{"refused": 1}, {"lost_updates": 1}, {"p99_delay_ms": 151}])
def test_a_round_with_any_fault_is_not_carried(fault):
    clean = dict.fromkeys(Round.model_fields, 0)
    assert verdict([Round(**clean | {"calls": 10}), Round(**clean | {"calls": 20} | fault)]).endswith(": 10.")
