import re

from playwright.sync_api import expect

from tests.page.proxy import Proxy
from tests.page.support import PHONE, assert_in_sight, call, card, second_tab, verdict, visit, wait_for_spectrogram

WATCH_TRACKS = """
    const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.tracks = [];
    navigator.mediaDevices.getUserMedia = async (wanted) => {
        const media = await ask(wanted);
        tracks.push(...media.getTracks());
        return media;
    };
"""


def test_the_browsers_microphone_is_heard_and_then_let_go(talking_page, daemon):
    page = talking_page
    page.add_init_script(WATCH_TRACKS)
    with Proxy(daemon) as proxy:
        visit(page, proxy.url, "wallboard")
        with page.expect_websocket(lambda socket: "/v1/listen" in socket.url) as listening:
            page.locator("#microphone").click()
        assert f"rate={page.evaluate('new AudioContext().sampleRate')}&" in listening.value.url
        expect(page.get_by_label("Stream")).to_have_value(re.compile("^browser-"))
        expect(verdict(page, "language")).to_have_text("Korean")
        expect(verdict(page, "gender")).to_have_text("Female")
        wait_for_spectrogram(page)

        page.get_by_role("button", name="Languages").click()
        page.get_by_label("French").check()
        page.get_by_role("button", name="Apply").click()
        expect(card(page, "language").locator("[data-field=label]")).to_have_text(["Other", "French"])

        page.get_by_role("button", name="Languages").click()
        page.get_by_role("button", name="Apply").click()

        own = page.get_by_label("Stream").input_value()
        with call(daemon, "somebody else"):
            expect(page.get_by_label("Stream")).to_contain_text("somebody else")
            for view in ("Wallboard", "Live"):
                page.get_by_role("navigation").get_by_role("link", name=view).click()
                expect(page).to_have_url(re.compile(f"#{view.lower()}"))
            page.locator("#microphone").click()
            expect(page.locator(".badge")).to_have_text("Ended")
            expect(page.get_by_label("Stream")).to_have_value(own)
        page.locator("#microphone").click()
        expect(page.locator(".badge")).to_have_text("Live")
        proxy.is_down = True
        expect(page.locator("#notices")).to_contain_text("The microphone was switched off")
        expect(page.locator("#microphone")).to_have_text("Use microphone")
        assert page.evaluate("tracks.map((track) => track.readyState)") == ["ended"] * 3
        assert not proxy.strays


def test_a_microphone_that_cannot_be_had_is_explained_and_the_demo_offered(page, daemon):
    visit(page, daemon.url)
    page.locator("#microphone").click()
    notice = page.locator(".notice")
    expect(notice).to_contain_text(re.compile("No microphone: (permission was refused|the browser found none)"))
    expect(notice.get_by_role("button", name="Play demo")).to_be_visible()
    expect(page.locator("#microphone")).to_have_text("Use microphone")
    notice.get_by_role("button", name="Dismiss").click()
    expect(notice).to_have_count(0)


def test_a_microphones_stream_ends_when_it_disappears_or_the_page_is_reloaded(talking_page, daemon):
    page = talking_page
    page.add_init_script(WATCH_TRACKS)
    page.set_viewport_size(PHONE)
    visit(page, daemon.url)
    page.locator("#microphone").click()
    expect(page.locator(".badge")).to_have_text("Live")
    page.evaluate("tracks[0].dispatchEvent(new Event('ended'))")
    expect(page.locator(".notice")).to_contain_text("it was unplugged")
    assert_in_sight(page.locator(".notice"))
    expect(page.locator(".badge")).to_have_text("Ended")
    expect(page.locator("#microphone")).to_have_text("Use microphone")

    page.locator("#microphone").click()
    expect(page.locator(".badge")).to_have_text("Live")
    own, tab = page.get_by_label("Stream").input_value(), second_tab(page)
    expect(tab.locator(".badge")).to_have_text("Live")
    page.reload()
    for one in (tab, page):
        one.bring_to_front()
        expect(one.locator(".badge")).to_have_text("Ended")
        expect(one.get_by_label("Stream")).to_have_value(own)
        expect(one.locator("#microphone")).to_have_text("Use microphone")
