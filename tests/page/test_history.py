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
    MARKUP,
    PHONE,
    allow,
    assert_failure_is_told,
    assert_fits,
    assert_in_sight,
    chromium_only,
    download,
    refuse,
    second_tab,
    visit,
)
from tests.support.daemon import Daemon, listen, wait_for
from tests.telephony import wire

CONFIG = """languages = ["en", "es", "fr"]
history.audio_seconds = 10
decision.deadline_seconds = 200
lines.desk.routes = [{name = "madrid", language = "es"}, {name = "paris", language = "fr"}]"""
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


@pytest.fixture(scope="module")
def recording_daemon(classifier):
    with Daemon(config=CONFIG) as daemon:
        yield daemon


@pytest.fixture
def fresh(recording_daemon):
    """With no call in its history."""
    yield recording_daemon
    for call in recording_daemon.http.get("/v1/calls").json()["calls"]:
        recording_daemon.http.delete(f"/v1/calls/{call['key']}").raise_for_status()


@pytest.fixture
def past(fresh, prompts):
    fresh.http.post("/v1/streams/french/expect", json={"from": MARKUP}).raise_for_status()
    for stream, mulaw in (("french", prompts["fr"]), ("mumbled", prompts["en"][:5000]), ("english", prompts["en"])):
        listen(fresh, wire.pieces(mulaw, 8000), f"rate=8000&encoding=mulaw&stream={stream}")
    return fresh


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

    refuse(page, "/audio")
    rows.click()
    expect(call).to_contain_text(MARKUP)
    expect(call).to_contain_text("No audio: the disk is full.")
    allow(page)
    page.get_by_role("button", name="Refresh").click()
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
    page.set_viewport_size(PHONE)
    assert_failure_is_told(page, "Erase", "french was not erased", "/v1/calls", "DELETE")
    expect(rows).to_have_count(3)
    call.get_by_role("button", name="Erase").click()
    expect(rows).to_have_text(["english", "mumbled"])
    expect(rows.last).to_be_focused()
    expect(page.locator("[data-field=undecided]")).to_have_text("50%")
    expect(page.locator(".by-language [data-field=name]")).to_have_text(["English", "Undecided"])
    assert labels(past).keys() == {"english", "mumbled"}
    page.reload()
    expect(rows).to_have_text(["english", "mumbled"])
    tab.bring_to_front()
    expect(tab.get_by_text("That call is not in the history")).to_be_visible()
    assert tab.locator(".call audio").evaluate("(audio) => [audio.paused, audio.src]") == [True, ""]
    expect(tab.locator(".call")).to_be_hidden()
    tab.get_by_role("link", name="Wallboard").click()
    expect(tab.locator(".recent a")).to_have_text(["english", "mumbled"])


@chromium_only
def test_the_calls_that_were_found_are_exported(page, week):
    page.set_viewport_size(PHONE)
    visit(page, week.url, "history")
    page.get_by_label("Id or metadata").fill("after mid")
    expect(page.locator(".calls a")).to_have_text(["after midnight"])
    page.reload()
    for tab in (page, second_tab(page)):
        tab.bring_to_front()
        expect(tab.locator(".calls a")).to_have_text(["after midnight"])
        assert_failure_is_told(tab, "Export CSV", "The calls were not exported", "/v1/calls")
        with tab.expect_download() as saved:
            tab.get_by_role("button", name="Export CSV").click()
        rows = csv.DictReader(saved.value.path().read_text().splitlines())
        assert [row["stream"] for row in rows] == ["after midnight"]
        expect(tab.locator(".notice")).to_have_count(0)


@chromium_only
def test_a_chart_draws_nothing_of_what_comes_after_its_axis(page, week):
    events = events_of("long")
    events[-1].time = 60
    events.insert(-1, events_of("long", "en")[1].model_copy(update={"seq": 4, "time": 50}))
    visit(page, week.url, "history")
    page.evaluate(
        """async (events) => {
            const { ProbabilityChart } = await import("./static/js/probability-chart.js");
            new ProbabilityChart(document.querySelector(".chart")).show(events);
        }""",
        [event.model_dump(mode="json") for event in events],
    )
    expect(page.locator(".legend li")).to_have_text(["Spanish"])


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
    exported = csv.DictReader(download(page, "Export CSV")[1].splitlines())
    assert {row["stream"]: row["label"] for row in exported if row["label"]} == given(past)
    assert exported.line_num == 4

    page.set_viewport_size(PHONE)
    page.reload()
    latest = page.locator(".undo")
    expect(latest).to_contain_text(f"You labelled {second} as Other.")
    assert_failure_is_told(page, "Undo", "Your last label was not taken back", "/label", "PUT")
    assert_fits(page)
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
    expect(tab.locator(".undo")).to_be_hidden()

    page.bring_to_front()
    expect(latest).to_contain_text(f"You labelled {second} as Polish.")
    (erased,) = past.http.get("/v1/calls", params={"stream": second}).json()["calls"]
    past.http.delete(f"/v1/calls/{erased['key']}").raise_for_status()
    expect(latest).to_contain_text("You labelled mumbled as English.")
    assert not re.search(f"{second}|{erased['key']}", page.evaluate("JSON.stringify({ ...sessionStorage })"))
    past.http.put("/v1/streams/mumbled/label", json={"language": "fr"}).raise_for_status()
    expect(latest).to_be_hidden()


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
        assert_fits(page)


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
    expect(call).to_be_focused()
    for key, row in (("j", 41), ("k", 40)):
        page.keyboard.press(key)
        expect(call.locator("h2")).to_have_text(rows.nth(row).inner_text())
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_call_with_two_legs_is_one_tile_and_one_row_and_names_its_rule(page, fresh, prompts):
    media = wire.twilio_media(prompts["fr"]), wire.twilio_media(prompts["en"], "outbound")
    visit(page, fresh.url, "wallboard")
    with fresh.connect("/v1/twilio") as switch:
        for message in chain(wire.twilio_start("CA1", ("inbound", "outbound"), line="desk"), *zip(*media, strict=True)):
            switch.send(message)
        wait_for(lambda: fresh.http.get("/v1/streams/CA1.outbound").is_success, "the outbound leg")
        expect(page.locator(".tile .verdict")).to_have_text(["French"])
        expect(page.locator("[data-field=open]")).to_have_text("1")
    wait_for(lambda: fresh.http.get("/v1/streams/CA1.outbound").json()["end"], "its end")
    expect(page.locator(".recent a")).to_have_text(["CA1"])
    page.get_by_role("link", name="History").click()
    expect(page.locator(".calls a")).to_have_text(["CA1"])
    page.locator(".calls a").click()
    expect(page.locator(".story")).to_contain_text("Route: paris (rule 2).")


@chromium_only
def test_the_report_follows_the_labels_outlasts_a_failure_and_is_saved_as_one_file(page, past):
    page.set_viewport_size(PHONE)
    visit(page, past.url, "report")
    total = page.locator("[data-field=total]")
    expect(total).to_have_text("3")
    tab = second_tab(page)
    expect(tab.locator("[data-field=interval]")).to_have_text("No call has a label.")
    past.http.put("/v1/streams/french/label", json={"language": "es"}).raise_for_status()
    for one in (tab, page):
        one.bring_to_front()
        expect(one.get_by_role("group", name="Calls by label")).to_contain_text("Spanish, as French")

    refuse(page, "/report")
    page.get_by_label("Period").select_option("30d")
    assert_in_sight(page.locator(".notice", has_text="The history could not be read: the disk is full."))
    expect(total).to_have_text("–")
    allow(page)
    expect(total).to_have_text("3")
    assert_failure_is_told(page, "Save as HTML", "The report was not saved", "/report")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save as HTML").click()
    assert "Earmark agreed with <b>0.0%" in saved.value.path().read_text()
    expect(page.locator(".notice")).to_have_count(0)
