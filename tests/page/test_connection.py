from urllib.parse import quote

import pytest
import soundfile
from playwright.sync_api import expect

from earmark.common.units import RATE
from tests.page.proxy import Proxy
from tests.page.support import PATIENT, call, second_tab, stop_demo, tone, verdict, visit, wait_for_spectrogram
from tests.support.daemon import Daemon, wait_for

TOKEN = "a long & awkward+token/é"


def test_a_killed_daemon_shows_as_stale_until_it_is_back_and_nothing_is_left_wrong(page, classifier, tmp_path):
    data = {"EARMARK_DATA_DIR": str(tmp_path)}
    with Daemon(env=data, config=PATIENT) as first:
        proxy = Proxy(first)
        for caller in ("5550100", "5550199"):
            with call(first, f"from {caller}", caller=caller):
                pass
        visit(page, proxy.url)
        page.get_by_role("button", name="Play demo").first.click()
        page.wait_for_function("() => !document.querySelector('#demo').paused")
        with call(first, "cut off"):
            page.get_by_label("Stream").select_option("cut off")
            search = second_tab(page)
            search.get_by_role("link", name="History").click()
            expect(search.locator(".calls a")).to_have_count(4)
            first.process.kill()
            expect(page.locator("#connection")).to_have_text("Stale")
    with proxy:
        search.get_by_label("Caller").fill("5550100")
        expect(search.locator(".notice").first).to_contain_text("The history could not be read")
        expect(search.locator(".calls a")).to_have_count(0)
        expect(search.locator("[data-field=calls]")).to_have_text("–")
        page.bring_to_front()
        expect(page.locator(".badge")).to_have_text("Stale")
        expect(page.locator(".notice")).to_contain_text("Reconnecting")
        expect(page.locator(".analysis:visible")).to_have_css("filter", "grayscale(1)")
        assert page.locator("#demo").evaluate("(audio) => audio.paused")
        page.get_by_role("button", name="Play demo").first.click()
        expect(page.locator(".notice").first).to_contain_text("The demo did not start")

        with Daemon("--source", "demo", env=data) as second:
            proxy.target = ("127.0.0.1", second.port)
            expect(page.locator(".badge")).to_have_text("Cut off")
            expect(verdict(page, "language")).to_have_text("Cut off")
            expect(page.locator(".notice")).to_have_count(0)
            page.get_by_label("Stream").select_option("demo")
            expect(page.locator(".badge")).to_have_text("Live")
            wait_for_spectrogram(page)
            assert page.locator("#demo").evaluate("(audio) => audio.paused")
            page.get_by_role("link", name="Wallboard").click()
            expect(page.locator(".recent [data-key='cut off'] .verdict")).to_have_text("Cut off")

            search.bring_to_front()
            expect(search.locator(".calls a")).to_have_text(["from 5550100"])
            expect(search.locator(".notice")).to_have_count(0)
            search.get_by_label("Caller").fill("")
            search.get_by_role("link", name="cut off").click()
            story = search.locator(".story")
            expect(story).to_contain_text("The daemon was killed while this stream was open.")
            expect(story).to_contain_text("No language, because the call was cut off.")
            expect(story).not_to_contain_text("speech")


def test_what_happened_during_an_outage_is_caught_up_on(page, daemon, spanish_man):
    with Proxy(daemon) as proxy:
        visit(page, proxy.url, "wallboard")
        with call(daemon, "missed", languages="en,es") as send:
            expect(page.locator(".tile[data-key=missed]")).to_be_visible()
            proxy.is_down = True
            expect(page.locator("#connection")).to_have_text("Stale")
            send(spanish_man[: 4 * RATE])
        wait_for(lambda: daemon.http.get("/v1/streams/missed").json()["end"], "the end")
        proxy.is_down = False
        expect(page.locator(".recent [data-key=missed]")).to_contain_text("Spanish")
        expect(page.locator(".tile[data-key=missed]")).to_have_count(0)


def test_a_socket_that_died_without_closing_is_replaced(page, daemon):
    page.clock.install()
    with Proxy(daemon) as proxy:
        visit(page, proxy.url, "wallboard")
        proxy.silence_websockets()
        with call(daemon, "unannounced"):
            page.clock.fast_forward(10_000)
            expect(page.locator(".tile[data-key=unannounced]")).to_be_visible()


def test_a_tab_whose_timers_have_stopped_reconnects_when_it_is_shown(page, daemon):
    page.add_init_script("window.setInterval = () => {}")
    with Proxy(daemon) as proxy:
        visit(page, proxy.url)
        proxy.is_down = True
        expect(page.locator("#connection")).to_have_text("Stale")
        proxy.is_down = False
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.locator("#connection")).to_have_text("Connected")


@pytest.fixture(scope="module")
def locked(classifier):
    with Daemon(env={"EARMARK_TOKEN": TOKEN}) as daemon:
        yield daemon


def test_everything_works_behind_a_token_and_a_path_prefix(page, locked, tmp_path):
    stop_demo(locked, token=TOKEN)
    with Proxy(locked) as proxy:
        page.goto(f"{proxy.url}/")
        field = page.get_by_label("Token", exact=True)
        field.fill("a guess")
        field.press("Enter")
        expect(page.get_by_text("That token was not accepted")).to_be_visible()
        field.fill(TOKEN)
        field.press("Enter")
        expect(page.locator("#connection")).to_have_text("Connected")

        page.reload()
        page.get_by_role("button", name="Play demo").first.click()
        expect(page.locator(".badge")).to_have_text("Live")
        wait_for_spectrogram(page)
        page.get_by_role("link", name="Wallboard").click()
        expect(page.locator("[data-field=skipped]")).not_to_have_text("–")
        soundfile.write(tmp_path / "tone.wav", tone(1000, 1), RATE)
        page.set_input_files(".drop [type=file]", tmp_path / "tone.wav")
        expect(verdict(page, "language")).to_be_visible()
        wait_for_spectrogram(page)

        another = page.context.new_page()
        another.goto(f"{proxy.url}/?token={quote(TOKEN, safe='')}#wallboard")
        expect(another.locator("#connection")).to_have_text("Connected")
        assert another.url == f"{proxy.url}/#wallboard"
        assert not proxy.strays
