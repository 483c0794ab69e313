import numpy as np

from earmark_training.stand_ins import choose


def test_a_lone_sink_gets_a_stand_in_of_its_own_and_every_position_is_stood_for():
    rng = np.random.default_rng(0)
    peaks = rng.uniform(1, 2, (200, 8))
    peaks[50, 4:] = 100
    stand_ins = choose(peaks, rng.normal(size=(200, 16)))
    assert (stand_ins[1350], sum(stand_ins.values())) == (1, 200)
