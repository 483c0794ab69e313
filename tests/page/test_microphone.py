import re

from playwright.sync_api import expect

from tests.page.proxy import Proxy
from tests.page.support import call, card, verdict, visit, wait_for_spectrogram
from tests.support.daemon import Daemon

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


def test_a_microphone_that_disappears_is_explained_and_its_stream_ends(talking_page, daemon):
    page = talking_page
    page.add_init_script(WATCH_TRACKS)
    visit(page, daemon.url)
    page.locator("#microphone").click()
    expect(page.locator(".badge")).to_have_text("Live")
    page.evaluate("tracks[0].dispatchEvent(new Event('ended'))")
    expect(page.locator(".notice")).to_contain_text("it was unplugged")
    expect(page.locator(".badge")).to_have_text("Ended")
    expect(page.locator("#microphone")).to_have_text("Use microphone")


def test_a_refused_microphone_is_told_the_daemons_own_cause(talking_page, classifier):
    page, token = talking_page, "a-token-for-watching"
    with Daemon(config=f'tokens.events = ["{token}"]') as guarded:
        page.goto(f"{guarded.url}/?token={token}")
        page.locator("#microphone").click()
        expect(page.locator("dialog#token")).to_contain_text("needs a token from tokens.audio")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(".notice")).to_contain_text("needs a token from tokens.audio")
