import pytest

from earmark.events import AGES, Result
from earmark.traits.fusion import TraitFusion


@pytest.mark.parametrize(("child", "female"), [(0, 0.98), (0.5, 0.74), (1, 0.5)])
def test_a_gender_is_as_unsure_as_the_voice_is_likely_a_childs(child, female):
    age = dict.fromkeys(AGES, 0) | {"child": child, "thirties": 1 - child}
    results = {"gender": Result(top="female", probs={"female": 0.98, "male": 0.02}), "age": Result(top="", probs=age)}
    assert TraitFusion().refine(results, (), has_turn=True)["gender"].probs["female"] == pytest.approx(female)
