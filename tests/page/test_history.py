import csv
import re
from datetime import UTC, datetime, timedelta
from itertools import chain

import pytest
from playwright.sync_api import expect

from earmark.events import ATTENDANT, UNSURE, Status
from earmark.history.calls import Label
from earmark.history.store import HistoryStore
from tests.history.support import events_of, keep
from tests.page.conftest import strict_page
from tests.page.support import (
    KEEP_DOWNLOADS,
    MARKUP,
    PHONE,
    allow,
    assert_in_sight,
    chromium_only,
    refuse,
    second_tab,
    visit,
)
from tests.support.daemon import Daemon, listen, wait_for
from tests.telephony import wire

CONFIG = 'languages = ["en", "es", "fr"]\nhistory.audio_seconds = 10\ndecision.deadline_seconds = 200'
RULES = """[lines.clinic]
routes = [
    {name = "madrid", language = "es"},
    {name = "senior", language = "en", min_confidence = 0.995, age = "sixties+"},
]"""
LATE = (datetime.now(UTC) - timedelta(days=3)).replace(hour=18, minute=20)
"""Ten minutes before midnight in India."""
TAP_AGAIN_AT_THE_NEXT_CALL = """() => new MutationObserver((_, observer) => {
    observer.disconnect();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
}).observe(document.querySelector(".call h2"), { childList: true })"""


@pytest.fixture
def past(classifier, prompts):
    with Daemon(config=CONFIG) as daemon:
        daemon.http.post("/v1/streams/french/expect", json={"from": MARKUP}).raise_for_status()
        for stream, mulaw in (("french", prompts["fr"]), ("mumbled", prompts["en"][:5000]), ("english", prompts["en"])):
            listen(daemon, wire.pieces(mulaw, 8000), f"rate=8000&encoding=mulaw&stream={stream}")
        yield daemon


@pytest.fixture(scope="module")
def week(classifier, tmp_path_factory):
    """With made-up calls, for tests that change none."""
    store = HistoryStore(folder := tmp_path_factory.mktemp("data"))
    earlier = [events_of(f"call-{n}", at=LATE - timedelta(hours=n + 1), caller="+442079460000") for n in range(55)]
    attended = events_of("before midnight", "en", at=LATE)
    attended[0].line = "clinic"
    attended[1] = Status(code=UNSURE, message="", stream="before midnight", seq=1, time=1)
    attended[2] = attended[2].model_copy(update={"reason": "menu", "route": "default", "rule": None})
    attended.insert(
        1, attended[1].model_copy(update={"code": ATTENDANT, "message": "the attendant plays its greeting"})
    )
    for seq, event in enumerate(attended):
        event.seq = seq
    for key in keep(store, *earlier[::-1], attended, events_of("after midnight", at=LATE + timedelta(minutes=20)))[-2:]:
        store.label(Label(key=key, language="en"))
    with Daemon(config=RULES, env={"EARMARK_DATA_DIR": str(folder)}) as daemon:
        yield daemon


def labels(daemon):
    return {call["stream"]: call["label"] for call in daemon.http.get("/v1/calls").json()["calls"]}


def test_a_supervisor_finds_a_call_sees_why_hears_it_and_erases_it(page, past):
    visit(page, past.url, "history")
    rows, call = page.locator(".calls a"), page.get_by_role("article", name="Call")
    expect(rows).to_have_text(["english", "mumbled", "french"])
    expect(page.locator("[data-field=undecided]")).to_have_text("33%")
    expect(page.locator(".by-language [data-field=name]")).to_have_text(["English", "French", "Undecided"])
    page.get_by_label("Id or metadata").fill("<IMG src")
    expect(rows).to_have_text(["french"])

    rows.click()
    expect(call).to_contain_text(MARKUP)
    expect(call.locator(".story")).to_contain_text("because it was sure enough. Route: fr")
    expect(call.locator(".legend")).to_contain_text("French")
    expect(call.locator("audio")).to_be_visible()
    page.keyboard.press("p")
    expect(call.locator(".cursor")).to_be_visible()
    page.get_by_label("Id or metadata").fill("")
    expect(rows).to_have_count(3)
    tab = second_tab(page)
    expect(tab.locator(".call h2")).to_have_text("french")
    expect(tab.locator(".call audio")).to_be_visible()

    page.bring_to_front()
    page.on("dialog", lambda question: question.accept())
    refuse(page, "/v1/calls", "DELETE")
    call.get_by_role("button", name="Erase").click()
    expect(page.locator(".notice")).to_contain_text("the disk is full")
    expect(rows).to_have_count(3)
    allow(page)
    call.get_by_role("button", name="Erase").click()
    expect(rows).to_have_text(["english", "mumbled"])
    expect(rows.last).to_be_focused()
    expect(page.locator("[data-field=undecided]")).to_have_text("50%")
    expect(page.locator(".by-language [data-field=name]")).to_have_text(["English", "Undecided"])
    assert labels(past).keys() == {"english", "mumbled"}
    tab.bring_to_front()
    expect(tab.get_by_text("That call is not in the history")).to_be_visible()
    assert tab.locator(".call audio").evaluate("(audio) => [audio.paused, audio.src]") == [True, ""]
    expect(tab.locator(".call")).to_be_hidden()
    tab.get_by_role("link", name="Wallboard").click()
    expect(tab.locator(".recent a")).to_have_text(["english", "mumbled"])


@chromium_only
def test_the_calls_that_were_found_are_exported(page, past):
    visit(page, past.url, "history")
    page.get_by_label("Id or metadata").fill("fren")
    expect(page.locator(".calls a")).to_have_text(["french"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert [row["stream"] for row in csv.DictReader(download.value.path().read_text().splitlines())] == ["french"]


def press_when_ready(page, key):
    expect(page.get_by_role("group", name="The true language")).to_have_attribute("aria-disabled", "false")
    page.keyboard.press(key)


def given(daemon):
    return {stream: label for stream, label in labels(daemon).items() if label}


def test_the_review_queue_takes_one_key_for_each_call_and_only_the_keys_that_were_meant(page, past):
    visit(page, past.url, "history")
    page.get_by_label("Review queue").check()
    title, rows = page.locator(".call h2"), page.locator(".calls a")
    expect(title).to_have_text("mumbled")
    story = page.locator(".story")
    expect(story).to_contain_text("(the default: no rule matched). There was too little speech: only 0.")
    expect(story).to_contain_text("Choices to offer: ")
    tab = second_tab(page)
    page.bring_to_front()

    page.evaluate(TAP_AGAIN_AT_THE_NEXT_CALL)
    press_when_ready(page, "1")
    expect(title).not_to_have_text("mumbled")
    second = title.inner_text()
    press_when_ready(page, "0")
    expect(rows).to_have_count(1)
    assert given(past) == {"mumbled": "en", second: "other"}
    page.evaluate(KEEP_DOWNLOADS)
    page.get_by_role("button", name="Export CSV").click()
    exported = csv.DictReader(page.wait_for_function("() => window.downloaded").json_value()[1].splitlines())
    assert {row["stream"]: row["label"] for row in exported if row["label"]} == given(past)
    assert exported.line_num == 4

    press_when_ready(page, "u")
    expect(title).to_have_text(second)
    assert given(past) == {"mumbled": "en"}
    refuse(page, "/label", "PUT")
    press_when_ready(page, "2")
    expect(page.locator(".notice")).to_contain_text(f"The label of {second} was not saved: the disk is full.")
    expect(title).to_have_text(second)
    allow(page)

    page.get_by_label("Another language").focus()
    page.keyboard.type("Pol")
    expect(page.get_by_label("Another language")).to_have_value("pl")
    assert given(past) == {"mumbled": "en"}
    press_when_ready(page, "Enter")
    expect(title).not_to_have_text(second)
    expect(page.locator(".notice")).to_have_count(0)
    assert given(past) == {"mumbled": "en", second: "pl"}
    left = rows.all_inner_texts()
    page.reload()
    expect(rows).to_have_text(left)
    tab.bring_to_front()
    expect(tab.locator(".calls a")).to_have_text(left)
    expect(tab.get_by_role("button", name="1 English")).to_have_attribute("aria-pressed", "true")


def test_filters_live_in_the_address_and_days_and_hours_are_the_viewers(browser, week):
    with strict_page(browser, timezone_id="Asia/Kolkata") as page:
        visit(page, week.url, "history")
        rows = page.locator(".calls a")
        expect(page.locator("[role=search] [name=line] option")).to_have_text(["Any", "clinic"])
        expect(page.locator("[name=route] option")).to_have_text(["Any", "default", "es", "madrid", "senior"])
        day = (LATE + timedelta(days=1)).date().isoformat()
        page.get_by_label("From", exact=True).fill(day)
        page.get_by_label("To", exact=True).fill(day)
        expect(rows).to_have_text(["after midnight"])
        expect(page.locator(".by-hour [data-field=name]")).to_have_text(re.compile(r"12:00\sAM"))
        page.get_by_label("From this time").fill("00:30")
        expect(page.locator("[data-field=calls]")).to_have_text("0")

        page.goto(f"{week.url}/#history")
        page.locator("[name=labelled]").select_option("Yes")
        expect(rows).to_have_text(["after midnight", "before midnight"])
        page.locator("[role=search] [name=line]").select_option("clinic")
        page.locator("[name=route]").select_option("default")
        expect(rows).to_have_text(["before midnight"])
        rows.click()
        assert re.search(r"#history/\w+\?line=clinic&route=default&labelled=true$", page.url)
        page.reload()
        expect(page.locator("[name=route]")).to_have_value("default")
        expect(rows).to_have_text(["before midnight"])
        expect(page.locator(".story [data-field=text]")).to_contain_text(
            [
                "came in on the line clinic",
                "The attendant plays its greeting.",
                "The answer to the attendant's greeting left the language unclear",
                "chose it in the attendant's menu",
                "Rule 2 (senior) needs a confidence of 99.5%, and it was 99%; it also needs the age sixties+ at over",
                "Rule 1 (madrid) needs another language.",
            ]
        )

        page.get_by_role("link", name="Report").click()
        page.get_by_label("Only the line").select_option("clinic")
        page.reload()
        expect(page.locator("[data-field=total]")).to_have_text("1")
        expect(page.get_by_role("group", name="Calls by line")).to_contain_text("clinic")
        page.set_viewport_size(PHONE)
        page.wait_for_function("(width) => document.documentElement.scrollWidth <= width", arg=PHONE["width"])


def test_on_a_phone_the_figures_come_first_and_the_keyboard_and_errors_keep_their_place(page, week):
    page.set_viewport_size(PHONE)
    visit(page, week.url, "history")
    rows, call = page.locator(".calls a"), page.get_by_role("article", name="Call")
    expect(rows).to_have_count(50)
    assert page.locator(".summary").bounding_box()["y"] < rows.first.bounding_box()["y"]
    assert page.locator(".list .scrolls").evaluate("(list) => list.scrollWidth <= list.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    refuse(page, "/v1/calls")
    page.get_by_role("button", name="Show more").click()
    assert_in_sight(page.locator(".notice"))
    allow(page)
    expect(page.locator(".notice")).to_have_count(0)
    expect(rows).to_have_count(57)

    for close in (lambda: page.keyboard.press("Escape"), call.get_by_role("button", name="Close").click):
        rows.nth(40).press("Enter")
        expect(call).to_be_focused()
        assert_in_sight(call.locator("h2"))
        close()
        expect(call).to_be_hidden()
        expect(rows.nth(40)).to_be_focused()
        assert_in_sight(rows.nth(40))

    page.set_viewport_size({"width": 320, "height": 640})
    rows.nth(40).press("Enter")
    for key, row in (("j", 41), ("k", 40)):
        page.keyboard.press(key)
        expect(call.locator("h2")).to_have_text(rows.nth(row).inner_text())
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_call_with_two_legs_is_one_tile_and_one_row_and_names_its_rule(page, classifier, prompts):
    rules = 'routes = [{name = "madrid", language = "es"}, {name = "paris", language = "fr"}]'
    media = wire.twilio_media(prompts["fr"]), wire.twilio_media(prompts["en"], "outbound")
    with Daemon(config=f"{CONFIG}\n{rules}") as daemon:
        visit(page, daemon.url, "wallboard")
        with daemon.connect("/v1/twilio") as switch:
            for message in chain(wire.twilio_start("CA1", ("inbound", "outbound")), *zip(*media, strict=True)):
                switch.send(message)
            wait_for(lambda: daemon.http.get("/v1/streams/CA1.outbound").is_success, "the outbound leg")
            expect(page.locator(".tile .verdict")).to_have_text(["French"])
            expect(page.locator("[data-field=open]")).to_have_text("1")
        wait_for(lambda: daemon.http.get("/v1/streams/CA1.outbound").json()["end"], "its end")
        expect(page.locator(".recent a")).to_have_text(["CA1"])
        page.get_by_role("link", name="History").click()
        expect(page.locator(".calls a")).to_have_text(["CA1"])
        page.locator(".calls a").click()
        expect(page.locator(".story")).to_contain_text("Route: paris (rule 2).")


@chromium_only
def test_the_report_shows_agreement_and_is_saved_as_one_file(page, past):
    past.http.put("/v1/streams/french/label", json={"language": "es"}).raise_for_status()
    visit(page, past.url, "report")
    expect(page.locator("[data-field=total]")).to_have_text("3")
    expect(page.get_by_role("group", name="Calls by label")).to_contain_text("Spanish, as French")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as HTML").click()
    assert "Earmark agreed with <b>0.0%" in download.value.path().read_text()
