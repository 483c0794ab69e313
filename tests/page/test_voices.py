import pytest
import soundfile
from playwright.sync_api import expect

from earmark.common.units import RATE
from tests.page.proxy import Proxy
from tests.page.support import (
    MARKUP,
    PHONE,
    allow,
    assert_failure_is_told,
    assert_in_sight,
    call,
    card,
    drop,
    hold,
    second_tab,
    verdict,
    visit,
)
from tests.support.daemon import wait_for
from tests.support.recordings import wav_bytes


@pytest.fixture(autouse=True)
def enrolled(daemon):
    """Gives the names that the daemon has, and leaves it with none."""

    def names():
        return [speaker["name"] for speaker in daemon.http.get("/v1/speakers").json()]

    yield names
    for name in names():
        daemon.http.delete("/v1/speakers", params={"name": name})


def open_voices(page):
    page.get_by_role("button", name="Voices").click()
    return ready_dialog(page)


def ready_dialog(page):
    """It takes no change until it has fetched the list."""
    dialog = page.get_by_role("dialog", name="Voices")
    expect(dialog).not_to_have_attribute("aria-busy", "true")
    return dialog


def enrol_from_file(dialog, name, samples, path):
    soundfile.write(path, samples, RATE)
    dialog.get_by_label("Name", exact=True).fill(name)
    dialog.get_by_role("combobox").select_option("A recording")
    dialog.get_by_label("Recording of the voice").set_input_files(path)
    dialog.get_by_role("button", name="Enrol").click()


def test_a_live_voice_is_named_renamed_and_deleted(page, daemon, spanish_man, enrolled):
    with Proxy(daemon) as proxy, call(daemon, "desk #1", languages="en,es") as send:
        page.set_viewport_size(PHONE)
        visit(page, proxy.url, stream="desk #1")
        send(spanish_man)
        wait_for(
            lambda: (daemon.http.get("/v1/streams/desk%20%231").json().get("update") or {}).get("time", 0) > 8, "speech"
        )
        card(page, "speaker").get_by_role("button", name="Name this voice").click()
        dialog = ready_dialog(page)
        page.keyboard.type(MARKUP)
        assert_failure_is_told(page, "Enrol", f"{MARKUP} was not enrolled", "/speakers", "POST")
        ready_dialog(page).get_by_label("Name", exact=True).press("Enter")
        expect(dialog.get_by_label("Enrolled name")).to_have_value(MARKUP)
        send(spanish_man[: 3 * RATE])
        expect(verdict(page, "speaker")).to_have_text(MARKUP)
        expect(verdict(second_tab(page), "speaker")).to_have_text(MARKUP)
        page.bring_to_front()
        page.reload()
        expect(verdict(page, "speaker")).to_have_text(MARKUP)
        open_voices(page)

        dialog.get_by_label("Enrolled name").fill("../José")
        page.keyboard.press("Enter")
        expect(dialog.get_by_role("form", name="../José")).to_be_visible()
        expect(dialog.get_by_label("Enrolled name")).to_be_focused()
        assert enrolled() == ["../José"]

        page.once("dialog", lambda question: question.dismiss())
        dialog.get_by_role("button", name="Delete").click()
        assert enrolled() == ["../José"]
        page.on("dialog", lambda question: question.accept())
        assert_failure_is_told(page, "Delete", "../José was not deleted", "/speakers", "DELETE")
        dialog.get_by_role("button", name="Delete").click()
        expect(dialog.get_by_label("Enrolled name")).to_have_count(0)
        assert (enrolled(), proxy.strays) == ([], [])


def test_a_recording_enrols_unless_it_is_too_short_or_someone_elses(page, daemon, korean_woman, spanish_man, tmp_path):
    page.set_viewport_size({"width": 320, "height": 640})
    visit(page, daemon.url)
    dialog = open_voices(page)
    outcome, replace = dialog.locator(".notice"), dialog.get_by_role("button", name="Replace")
    enrol_from_file(dialog, "Desk", spanish_man[: 2 * RATE], tmp_path / "short.wav")
    expect(outcome).to_contain_text("too little speech")
    expect(replace).to_be_hidden()
    enrol_from_file(dialog, "Desk", spanish_man, tmp_path / "him.wav")
    expect(dialog.get_by_label("Enrolled name")).to_have_value("Desk")
    enrol_from_file(dialog, "Desk", korean_woman, tmp_path / "her.wav")
    expect(outcome).to_contain_text("sounds like someone else")
    assert dialog.evaluate("(box) => box.scrollWidth <= box.clientWidth")
    replace.click()
    expect(outcome).to_contain_text("Enrolled Desk")


def test_a_chosen_voice_does_not_pass_to_another_stream(scripted):
    scripted.visit()
    speaker = {"top": "unknown-1", "probs": {"unknown-1": 1}}
    for stream in ("first", "second"):
        scripted.publish(stream, "start")
        scripted.update(stream, speaker=speaker)
        expect(verdict(scripted.page, "speaker")).to_have_text("unknown-1")
    chosen = open_voices(scripted.page).locator("option:checked")
    expect(chosen).to_have_text("unknown-1 on first")
    scripted.publish("first", "end")
    expect(chosen).to_have_text("Choose…")


def test_a_long_list_is_cut_short_and_can_be_searched(page, daemon):
    speakers = [{"name": f"Agent {number}", "seconds": 9} for number in range(10_000)]
    page.route("**/v1/speakers", lambda route: route.fulfill(json=speakers))
    visit(page, daemon.url)
    dialog = open_voices(page)
    expect(dialog).to_contain_text("50 of 10,000")
    dialog.get_by_label("Search the voices").fill("agent 9876")
    expect(dialog.get_by_label("Enrolled name")).to_have_value("Agent 9876")


def test_changes_wait_their_turn_and_a_closed_dialog_loses_no_outcome(
    page, daemon, spanish_man, korean_woman, tmp_path, enrolled
):
    soundfile.write(her := tmp_path / "her.wav", korean_woman, RATE)
    visit(page, daemon.url)
    dialog = open_voices(page)
    dialog.get_by_label("Name", exact=True).fill("Her")
    drop(page, "her.wav", her.read_bytes(), onto=".enrol")
    expect(dialog.locator(".notice")).to_contain_text("Enrolled Her")
    assert "recording" not in page.url

    name = dialog.get_by_label("Enrolled name")
    name.fill("unknown-1")
    name.press("Enter")
    expect(dialog.locator(".notice")).to_contain_text("Her was not renamed")
    expect(name).to_have_value("Her")

    hold(page, "/v1/speakers")
    enrol_from_file(dialog, "Him", spanish_man, tmp_path / "him.wav")
    page.once("dialog", lambda question: question.accept())
    dialog.get_by_role("button", name="Delete").click()
    dialog.get_by_role("button", name="Close").click()
    allow(page)
    expect(page.locator(".notice")).to_contain_text(["Enrolled Him", "Deleted Her"])
    assert enrolled() == ["Him"]


def test_a_voices_new_name_reaches_every_tab_and_view(page, daemon, spanish_man):
    daemon.http.post("/v1/speakers/Ada", content=wav_bytes(spanish_man)).raise_for_status()
    visit(page, daemon.url, stream="known")
    with call(daemon, "known", languages="en,es") as send:
        send(spanish_man[: 4 * RATE])
    expect(page.locator(".badge")).to_have_text("Ended")
    expect(verdict(page, "speaker")).to_have_text("Ada")
    past = second_tab(page)
    past.get_by_role("link", name="History").click()
    past.get_by_role("link", name="known").first.click()
    expect(past.locator(".story")).to_contain_text("Ada")
    listed = open_voices(past).get_by_label("Enrolled name")
    for method, name, names in (("PATCH", "Bo", 1), ("DELETE", "(removed)", 0)):
        old = daemon.http.get("/v1/speakers").json()[0]["name"]
        daemon.http.request(method, f"/v1/speakers/{old}", params={"new_name": name}).raise_for_status()
        past.bring_to_front()
        expect(past.locator(".story")).to_contain_text(name)
        expect(past.get_by_role("form", name=old)).to_have_count(0)
        expect(listed).to_have_count(names)
        page.bring_to_front()
        expect(verdict(page, "speaker")).to_have_text(name)
    page.reload()
    expect(verdict(page, "speaker")).to_have_text("(removed)")


def test_no_dropped_file_is_lost(page, daemon, spanish_man):
    page.set_viewport_size(PHONE)
    visit(page, daemon.url)
    dialog, content = open_voices(page), wav_bytes(spanish_man[: 6 * RATE])
    for name in ("first.wav", "second.wav"):
        drop(page, name, content, onto=".enrol")
    dialog.get_by_label("Name", exact=True).fill("Him")
    hold(page, "/v1/speakers")
    page.keyboard.press("Enter")
    drop(page, "third.wav", content, onto=".enrol")
    allow(page)
    outcomes = dialog.locator(".notice")
    expect(outcomes).to_contain_text([f"Enrolled Him from {name}.wav" for name in ("first", "second", "third")])
    assert_in_sight(outcomes.first)
    assert daemon.http.get("/v1/speakers/Him").json()["seconds"] > 2 * 6
    page.reload()
    expect(open_voices(page).get_by_label("Enrolled name")).to_have_value("Him")
    expect(open_voices(second_tab(page)).get_by_label("Enrolled name")).to_have_value("Him")


def test_enrolled_voices_have_colours_of_their_own(page, daemon):
    names = ["Ann", "Bob", "Dan", "Eve", "Gus", "Joe"]
    page.route("**/v1/speakers", lambda route: route.fulfill(json=[{"name": name, "seconds": 9} for name in names]))
    visit(page, daemon.url)
    rows = open_voices(page).locator(".enrolled form")
    expect(rows).to_have_count(len(names))
    colours = rows.evaluate_all("(rows) => rows.map((row) => getComputedStyle(row, '::before').backgroundColor)")
    assert len(set(colours)) == len(names)
