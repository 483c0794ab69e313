"""A browser, ways to give the page streams, and ways to read it."""

import base64
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from earmark.common.units import RATE
from earmark.events import BUILT_IN_RESULTS
from tests.support.daemon import Daemon, patched, wait_for
from tests.support.needs import need_program

FAKE_DEVICES = "--use-fake-device-for-media-stream"
MARKUP = '<img src=x onerror=alert(1)> & "50%" + #1?'
chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
"""Playwright cannot watch Firefox's downloads or WebSockets, nor emulate its theme or a reader's vision."""
PHONE = {"width": 390, "height": 844}
PATIENT = "decision = { deadline_seconds = 200, no_speech_seconds = 200 }\ncalls.idle_seconds = 200"
"""A slow browser must not make a call run out of time."""
SCRIPTABLE = patched(Path(__file__).with_name("scripting.py").read_text())
KEEP_DOWNLOADS = """() => {
    const real = URL.createObjectURL;
    let latest;
    window.downloaded = undefined;
    URL.createObjectURL = (blob) => real((latest = blob));
    HTMLAnchorElement.prototype.click = async function () { window.downloaded = [this.download, await latest.text()] };
}"""
"""In either browser, `downloaded` is then the latest one's name and text."""
_IS_IN_SIGHT = """(node) => {
    const { top, bottom, left, right } = node.getBoundingClientRect();
    const found = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
    return top >= 0 && bottom <= innerHeight && right <= innerWidth && node.contains(found);
}"""
_REFUSE = """([part, method, status]) => {
    const real = fetch;
    const allowed = new Promise((resolve) => (window.allow = () => resolve(void (window.fetch = real))));
    window.fetch = async (url, options) => {
        if (!url.pathname.includes(part) || (options.method ?? "GET") !== method) return real(url, options);
        if (status) return Response.json({ detail: "the disk is full" }, { status });
        return allowed.then(() => real(url, options));
    };
}"""


def launch(playwright, *flags):
    offline = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    return playwright.chromium.launch(executable_path=need_program("chromium", "chromium"), args=[*offline, *flags])


def visit(page, url, view="live", stream=None):
    page.goto(f"{url}/#{view}" + (f"/{quote(stream, safe='')}" if stream else ""))
    expect(page.locator("#connection")).to_have_text("Connected")


def card(page, question):
    return page.locator(f".card[data-key={question}]:visible")


def verdict(page, question):
    return card(page, question).locator(".verdict")


def tone(hertz, seconds):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)


@contextmanager
def call(daemon, stream, **query):
    """Yields a function that sends samples."""
    query = urlencode({"rate": RATE, "encoding": "f32le", "stream": stream} | query)
    with daemon.connect(f"/v1/listen?{query}") as socket:
        yield lambda samples: socket.send(samples.astype("<f4").tobytes())


def timeline_pixels(page, selector):
    """How many of the timeline's pixels have exactly the colour of an element's label."""
    return page.evaluate(
        """(selector) => {
            const colour = getComputedStyle(document.querySelector(selector), "::before").backgroundColor;
            const canvas = document.querySelector("[data-view]:not([hidden]) canvas");
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const [red, green, blue] = colour.match(/\\d+/g).map(Number);
            let count = 0;
            for (let i = 0; i < data.length; i += 4) {
                count += data[i] === red && data[i + 1] === green && data[i + 2] === blue;
            }
            return count;
        }""",
        selector,
    )


def wait_for_spectrogram(page):
    """Only loud sound is painted orange near the top of the timeline."""
    page.wait_for_function(
        """() => {
            const canvas = document.querySelector("[data-view]:not([hidden]) canvas");
            const { data } = canvas.getContext("2d").getImageData(0, 30, canvas.width, canvas.height / 4);
            return data.filter((red, i) => i % 4 === 0 && red > 220 && data[i + 2] < 110).length > 50;
        }""",
        polling=200,
    )


def result(**probs):
    return {"top": max(probs, key=probs.get), "probs": probs}


def scriptable_daemon():
    return Daemon(config=PATIENT, command=SCRIPTABLE)


class Scripted:
    """The real page and daemon, whose events the test writes: for states that no recording would reach reliably."""

    def __init__(self, page, daemon):
        self.page, self.daemon = page, daemon
        self.start_afresh()

    def start_afresh(self):
        self.daemon.http.delete("/script").raise_for_status()

    def visit(self, view="live", stream=None):
        visit(self.page, self.daemon.url, view, stream)

    def publish(self, stream, kind, times=1, **fields):
        events = [{"stream": stream, "kind": kind} | fields] * times
        self.daemon.http.post("/script/events", json=events).raise_for_status()

    def update(self, stream, times=1, **results):
        self.publish(stream, "update", times, results=dict.fromkeys(BUILT_IN_RESULTS) | results)

    def simulate(self, streams, seconds, call_seconds=120):
        """So many calls at a time, for so many seconds of audio, as fast as the daemon takes them."""
        numbers = {"streams": streams, "seconds": seconds, "call_seconds": call_seconds}
        self.daemon.http.post("/script/simulation", params=numbers).raise_for_status()


def second_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    expect(tab.locator("#connection")).to_have_text("Connected")
    return tab


def assert_fits(page):
    """Nothing makes the page scroll sideways."""
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def download(page, button):
    """The name and the text of what a button saves, in either browser."""
    page.evaluate(KEEP_DOWNLOADS)
    page.get_by_role("button", name=button).click()
    return page.wait_for_function("() => window.downloaded").json_value()


def assert_failure_is_told(page, button, message, *request):
    """`request` is for `refuse`."""
    refuse(page, *request)
    page.get_by_role("button", name=button).click()
    assert_in_sight(page.locator(".notice", has_text=f"{message}: the disk is full."))
    allow(page)


def stop_demo(daemon, **query):
    """For the next test of a daemon that is shared."""
    daemon.http.delete("/v1/demo", params=query).raise_for_status()
    wait_for(lambda: all(one["end"] for one in daemon.http.get("/v1/streams", params=query).json()), "the demo's end")


def assert_in_sight(locator):
    """All of it is on the screen, and nothing covers it."""
    expect(locator).to_be_visible()
    wait_for(lambda: locator.evaluate(_IS_IN_SIGHT), f"{locator} to be in sight")


def refuse(page, part, method="GET", status=503):
    """The page's requests with `part` in their path fail, until `allow`."""
    page.evaluate(_REFUSE, [part, method, status])


def hold(page, part, method="POST"):
    """They wait instead."""
    refuse(page, part, method, status=None)


def allow(page):
    page.evaluate("allow()")


def drop(page, name, content, *others, onto="main"):
    """`others` name further files with the same content."""
    page.evaluate(
        """([names, text, selector]) => {
            const dataTransfer = new DataTransfer();
            const bytes = Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
            for (const name of names) dataTransfer.items.add(new File([bytes], name));
            document.querySelector(selector).dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [[name, *others], base64.b64encode(content).decode(), onto],
    )


def launch_firefox(playwright):
    """Debian's own, over WebDriver BiDi. It has no microphone, and would ask about one for ever."""
    preferences = {"permissions.default.microphone": 2, "media.autoplay.default": 0, "network.proxy.type": 0}
    program = need_program("firefox-esr", "firefox-esr")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences)
