import json

import pytest
from playwright.sync_api import expect

from tests.custom.support import FORMAT_1, whistle
from tests.page.support import call, card, timeline_pixels, verdict, visit
from tests.support.daemon import Daemon, wait_for
from tests.telephony.callers import new_id


@pytest.fixture(scope="module")
def whistling():
    with Daemon(config=f"models = [{json.dumps(str(FORMAT_1))}]", ready=False) as daemon:
        yield daemon


def test_a_users_model_has_a_card_and_a_lane(page, whistling):
    visit(page, whistling.url, stream=(stream := new_id()))
    with call(whistling, stream, rate=48_000) as send:
        send(whistle(10_800, 99, 3, 48_000))
        expect(verdict(page, "whistle")).to_have_text("higher")
        expect(card(page, "whistle").locator("li")).to_have_count(3)
        wait_for(lambda: timeline_pixels(page, "[data-key=whistle] .verdict") > 20, "the model's curve")
