import re

import pytest
from playwright.sync_api import expect

from earmark.events import AGES
from earmark.language.codes import CODES
from tests.page.support import (
    MARKUP,
    PHONE,
    SCRIPTABLE,
    Scripted,
    assert_in_sight,
    call,
    card,
    chromium_only,
    refuse,
    result,
    second_tab,
    stop_demo,
    timeline_pixels,
    tone,
    verdict,
    visit,
    wait_for_spectrogram,
)
from tests.support.daemon import Daemon, wait_for


def test_a_real_recording_shows_its_language_and_gender(page, daemon, korean_woman):
    visit(page, daemon.url, stream="lecture")
    with call(daemon, "lecture") as send:
        expect(verdict(page, "language")).to_have_text("Listening")
        send(korean_woman)
        expect(verdict(page, "language")).to_have_text("Korean")
        expect(verdict(page, "gender")).to_have_text("Female")
        expect(card(page, "speaker")).to_contain_text("unknown-1")
        expect(card(page, "age").locator("li")).to_have_text([re.compile(r"\d%")] * len(AGES))
        expect(card(page, "language")).to_contain_text(re.compile(r"Decided on Korean at \d"))
        wait_for(lambda: timeline_pixels(page, "[data-key=language] .verdict") > 200, "the Korean curve")
    expect(page.locator(".badge")).to_have_text("Ended")
    expect(verdict(page, "language")).to_have_text("Korean")
    expect(verdict(page, "speaker")).to_have_text("unknown-1")


def test_the_demo_plays_with_its_level_and_spectrogram(page, daemon):
    visit(page, daemon.url, "wallboard")
    page.get_by_role("button", name="Play demo").click()
    expect(page.get_by_label("Stream")).to_have_value("demo")
    expect(page.locator(".plot:visible")).to_contain_text("Synthetic speech")
    expect(page.locator(".level")).to_have_text(re.compile(r"−[1-5]\d dB"))
    wait_for_spectrogram(page)
    expect(verdict(page, "language")).to_have_attribute("data-kind", "answer")
    page.wait_for_function("() => document.querySelector('#demo').played.length > 0")
    with call(daemon, "next caller"):
        page.get_by_role("button", name="Stop demo").click()
        expect(page.get_by_label("Stream")).to_have_value("next caller")
    assert page.locator("#demo").evaluate("(audio) => audio.paused")
    assert daemon.http.get("/v1/streams/demo").json()["end"]

    def timeline(tab):
        wait_for_spectrogram(tab)
        canvas = tab.locator("canvas:visible")
        expect(canvas).to_have_attribute("aria-label", re.compile("Spectrogram, Speech, Language, "))
        return canvas.evaluate("(canvas) => canvas.toDataURL()")

    page.get_by_label("Stream").select_option("demo")
    expect(page.get_by_label("Stream")).to_have_value("demo")
    wait_for_spectrogram(page)
    tab = second_tab(page)
    wait_for(lambda: timeline(tab) == timeline(page), "a new page to draw the ended stream alike")
    page.bring_to_front()
    page.reload()
    wait_for_spectrogram(page)
    daemon.http.post("/script/expiry").raise_for_status()
    expect(page.locator("canvas:visible")).to_have_attribute("aria-label", re.compile("Spectrogram: Dropped five"))


@chromium_only
def test_spectra_are_asked_for_only_while_they_are_on_show(page, daemon):
    sockets = []
    page.on("websocket", lambda socket: "spectrogram" in socket.url and sockets.append(socket))
    with call(daemon, "whistle") as send:
        send(tone(1000, 1))
        visit(page, daemon.url, "wallboard")
        tile = page.locator(".tile[data-key=whistle]")
        expect(tile).to_contain_text("0:01")
        assert not sockets
        with page.expect_websocket(lambda socket: "spectrogram?stream=whistle" in socket.url):
            tile.click()
        page.get_by_role("link", name="Wallboard").click()
        for socket in sockets:
            if not socket.is_closed():
                socket.wait_for_event("close")


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    config = f"[language]\nmodel = '{tmp_path_factory.mktemp('no-model')}'"
    with Daemon("--source", "mic:no such device", config=config, ready=False, command=SCRIPTABLE) as daemon:
        yield daemon


def test_it_says_why_language_and_the_microphone_are_missing_and_any_tab_stops_the_demo(page, broken):
    stop_demo(broken)
    page.set_viewport_size(PHONE)
    Scripted(page, broken).visit()
    expect(page.get_by_text("Nothing to hear yet")).to_be_visible()
    expect(page.locator(".notice", has_text="No language results")).to_contain_text("/no-model")
    page.locator(".notice", has_text="No microphone").get_by_role("button", name="Play demo").click()
    expect(verdict(page, "gender")).to_have_attribute("data-kind", "answer")
    expect(verdict(page, "language")).to_have_text("Unavailable")

    page.reload()
    demo = page.locator(".top [data-action=demo]")
    refuse(page, "/v1/demo", "DELETE")
    demo.filter(has_text="Stop demo").click()
    assert_in_sight(page.locator(".notice", has_text="The demo did not stop: the disk is full."))
    assert page.locator("#demo").evaluate("(audio) => audio.paused")
    second_tab(page).get_by_role("banner").get_by_role("button", name="Stop demo").click()
    page.bring_to_front()
    expect(demo).to_have_text("Play demo")


def test_listening_doubt_and_other_each_look_unlike_an_answer(scripted):
    scripted.visit()
    scripted.publish("a", "start")
    shown, looks = verdict(scripted.page, "language"), set()
    for language, text in [
        (None, "Listening"),
        (result(es=0.5, en=0.4, other=0.1), "Not sure"),
        (result(es=0.05, en=0.05, other=0.9), "Other"),
        (result(es=0.9, en=0.05, other=0.05), "Spanish"),
    ]:
        scripted.update("a", language=language)
        expect(shown).to_have_text(text)
        looks.add(
            shown.evaluate("(node) => getComputedStyle(node, '::before').background + getComputedStyle(node).color")
        )
    assert len(looks) == 4
    expect(card(scripted.page, "language").locator("li")).to_have_text(["Spanish90%", "English5%", "Other5%"])


def test_age_is_a_range_as_wide_as_the_doubt(scripted):
    scripted.visit()
    scripted.publish("a", "start")
    for shares, text in [
        ((0, 0.1, 0.3, 0.25, 0.2, 0.1, 0.05), "20 to 49"),
        ((0.5, 0.4, 0.1, 0, 0, 0, 0), "Under 20"),
        ((0, 0, 0, 0.1, 0.1, 0.4, 0.4), "50 or older"),
    ]:
        scripted.update("a", age=result(**dict(zip(AGES, shares, strict=True))))
        expect(verdict(scripted.page, "age")).to_have_text(text)


@pytest.mark.parametrize("pinned", [False, True])
def test_the_view_moves_on_from_an_ended_stream_unless_it_was_chosen(scripted, pinned):
    scripted.visit(stream="first" if pinned else None)
    picker = scripted.page.get_by_label("Stream")
    scripted.publish("first", "start")
    expect(picker).to_have_value("first")
    scripted.publish("second", "start")
    expect(picker.locator("option")).to_have_count(2)
    expect(picker).to_have_value("first")
    scripted.publish("first", "end")
    expect(picker).to_contain_text("first (ended)")
    expect(picker).to_have_value("first" if pinned else "second")


def test_the_timeline_marks_a_decision_and_tells_what_is_under_the_pointer(scripted):
    page = scripted.page
    scripted.visit()
    scripted.publish("a", "start")
    scripted.update("a", 20, language=result(fr=0.8, other=0.2))
    page.locator("canvas:visible").hover(position={"x": 60, "y": 300})
    expect(page.locator(".pointer:visible")).to_contain_text("French 80%")
    before = timeline_pixels(page, "[data-key=language] .verdict")
    scripted.publish("a", "decision", language="fr")
    wait_for(lambda: timeline_pixels(page, "[data-key=language] .verdict") > before + 100, "the decision's line")


def test_names_and_metadata_stay_text(scripted):
    page = scripted.page
    scripted.visit("wallboard")
    scripted.publish("decoy", "start")
    scripted.publish(MARKUP, "start", metadata={MARKUP: MARKUP})
    scripted.publish("newer decoy", "start")
    scripted.update(MARKUP, speaker=result(**{MARKUP: 1}), **{"<b>mood": result(**{MARKUP: 1})})
    scripted.publish(MARKUP, "decision", language="en", route=MARKUP)
    scripted.publish(MARKUP, "status", code="bad-message", message=MARKUP)
    expect(page.locator(".faults [data-field=message]")).to_have_text(MARKUP)
    page.locator(".tile", has_text=f"→ {MARKUP}").click()
    expect(page.get_by_label("Stream")).to_have_value(MARKUP)
    expect(page.locator(".about:visible")).to_contain_text(f"{MARKUP}: {MARKUP}")
    expect(verdict(page, "speaker")).to_have_text(MARKUP)
    expect(page.locator(".card", has_text="<b>mood").locator(".verdict")).to_have_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_an_unknown_id_shows_no_other_stream_and_empty_lanes_say_why(scripted):
    page = scripted.page
    scripted.visit(stream="wanted")
    scripted.publish("another", "start")
    expect(page.get_by_text("No stream of that name is open")).to_be_visible()
    expect(page.locator(".analysis:visible")).to_have_count(0)
    scripted.publish("wanted", "start")
    timeline = page.locator("canvas:visible")
    expect(timeline).to_have_attribute("aria-label", re.compile("Language: Waiting for audio"))
    scripted.update("wanted", 3)
    expect(timeline).to_have_attribute("aria-label", re.compile("Speech, Language: No result until somebody talks"))
    scripted.publish("wanted", "end")
    expect(timeline).to_have_attribute("aria-label", re.compile("Spectrogram: Drawn only while somebody watches"))


def test_a_long_name_leaves_the_results_in_view(scripted):
    scripted.visit()
    scripted.publish("a", "start")
    for shares in ({"n" * 200: 0.5, "unknown-1": 0.4}, {"n" * 200: 0.99}):
        scripted.update("a", speaker=result(**shares))
        detail = card(scripted.page, "speaker").locator("[data-field=detail]")
        expect(detail).to_contain_text(f"{max(shares.values()):.0%}")
        assert card(scripted.page, "speaker").evaluate("(card) => card.scrollWidth <= card.clientWidth")
        assert min(detail.bounding_box()["width"], verdict(scripted.page, "speaker").bounding_box()["width"]) > 25


def test_a_result_lists_only_its_leading_languages(scripted):
    scripted.visit()
    scripted.publish("a", "start")
    scripted.publish("a", "end", results={"language": result(**dict.fromkeys(CODES[:27], 1 / 27))})
    expect(card(scripted.page, "language").locator("li")).to_have_count(7)


def test_a_decision_explains_itself(scripted):
    scripted.visit()
    scripted.publish("a", "start")
    note = card(scripted.page, "language").locator(".note")
    scripted.publish("a", "decision", time=8, language=None, reason="deadline", choices=["ur", "hi"], route="desk")
    expect(note).to_have_text("Undecided at 8.0 s · choices: Urdu, Hindi · route desk (the default: no rule matched)")
    somali = {"language": "so", "probability": 1}
    scripted.publish("a", "decision", time=9, language="other", reason="asked", guess=somali, route="line", rule=2)
    expect(note).to_have_text("Asked for Somali at 9.0 s · route line (rule 2)")
    scripted.page.get_by_role("link", name="Wallboard").click()
    expect(scripted.page.locator(".tile .verdict")).to_have_text("Asked for Somali")


@pytest.mark.parametrize(
    ("voices", "speaker", "gender"),
    [([("Ada", None)], "Not sure", "Not sure"), ([("Ada", "female"), ("Bo", "male")], "Several", "Mixed")],
)
def test_one_voice_that_resembles_several_enrolled_ones_is_not_several(scripted, voices, speaker, gender):
    scripted.visit()
    scripted.publish("a", "start")
    segments = [{"start": 0, "end": 1, "language": "en", "speaker": name, "gender": kind} for name, kind in voices]
    results = {"speaker": result(Ada=0.6, Bo=0.4), "gender": result(female=0.5, male=0.5)}
    scripted.publish("a", "end", results=results, segments=segments)
    expect(verdict(scripted.page, "speaker")).to_have_text(speaker)
    expect(verdict(scripted.page, "gender")).to_have_text(gender)
