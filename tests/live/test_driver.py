import asyncio
import time
from dataclasses import replace

from earmark import Settings
from earmark.common.tasks import race
from earmark.custom.model import CustomModel, CustomModels
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.live.driver import Driver
from tests.support.daemon import PATIENCE
from tests.support.needs import ROOT
from tests.support.sounds import synthetic_english


def test_a_stream_that_has_waited_for_a_slow_model_is_heard_to_its_end(monkeypatch):
    model, settings = (
        CustomModel.read(ROOT / "tests/formats/1/accent-gru"),
        Settings(decision={"deadline_seconds": 999}),
    )
    step, pauses = model.network.step, iter([0.5])
    monkeypatch.setattr(model.network, "step", lambda *both: time.sleep(next(pauses, 0)) or step(*both))
    engine, kinds = (
        Engine(replace(Models.for_voices(settings), custom=CustomModels([model])), settings),
        asyncio.Queue(),
    )

    async def call():
        driver.open(StreamSpec("a", 16000, "test"))
        driver.add("a", synthetic_english(4), 16000, True)
        driver.close("a")
        while await asyncio.wait_for(kinds.get(), PATIENCE / 4) != "end":
            pass

    driver = Driver(engine, 1, lambda progress: [kinds.put_nowait(event.type) for event in progress.events])
    asyncio.run(race(driver.run(), call()))
    assert not engine.streams
