"""A browser, ways to give the page streams, and ways to read it."""

import base64
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from earmark.common.units import RATE
from tests.support.needs import need_program

FAKE_DEVICES = "--use-fake-device-for-media-stream"
MARKUP = '<img src=x onerror=alert(1)> & "50%" + #1?'
chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
"""Playwright cannot watch Firefox's downloads or WebSockets, nor emulate its theme or a reader's vision."""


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


class Scripted:
    """The real page, whose events the test writes: for states that no recording would reach reliably."""

    def __init__(self, page, url):
        self.page, self._url = page, url
        page.add_init_script(path=Path(__file__).with_name("scripted.js"))

    def visit(self, view="live", stream=None):
        visit(self.page, self._url, view, stream)

    def publish(self, stream, kind, **fields):
        self.page.evaluate("([stream, type, fields]) => publish(stream, type, fields)", [stream, kind, fields])

    def update(self, stream, **results):
        self.publish(stream, "update", results=dict.fromkeys(["language", "gender", "age", "speaker"]) | results)

    def simulate(self, streams, seconds, call_seconds=120):
        """So many calls at a time, for so many seconds of audio, as fast as the page takes them."""
        self.page.evaluate("(numbers) => simulate(...numbers)", [streams, seconds, call_seconds])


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
