import re
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from earmark.audio.files import read
from earmark.common.units import RATE
from tests.page.proxy import PREFIX
from tests.page.support import FAKE_DEVICES, Scripted, launch, launch_firefox, scriptable_daemon
from tests.support.daemon import PATIENCE

expect.set_options(timeout=1000 * PATIENCE / 2)
BROWSERS = {"chromium": launch, "firefox": launch_firefox}
CUT_SOCKET = re.compile(rf"ws://\S+ was interrupted while|establish a connection to the server at ws://\S+{PREFIX}/")
"""Firefox reports it as the page's error if a socket happens to be opening when a test reloads, or fails its proxy."""


@pytest.fixture(scope="package")
def playwright():
    """Not for the whole session: while it runs, no other test can start an event loop."""
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="package")
def browsers(playwright):
    """Each is started when it is first needed, and serves every later test."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(BROWSERS[name](playwright)))


@pytest.fixture(params=BROWSERS)
def browser(browsers, request):
    return browsers(request.param)


@pytest.fixture(scope="package")
def daemon(classifier):
    """The page's own, since it shows whatever other tests have left on a daemon."""
    with scriptable_daemon() as running:
        yield running


@contextmanager
def strict_page(browser, **options):
    """Fails the test if the page throws, breaks its security policy or asks anything of another host."""
    with browser.new_context(viewport={"width": 1280, "height": 800}, **options) as context:
        context.set_default_timeout(1000 * PATIENCE / 2)
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: CUT_SOCKET.search(error.stack) or problems.append(error.stack))
        page.on("console", lambda note: "Content Security Policy" in note.text and problems.append(note.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        yield page
        assert not problems


@pytest.fixture
def page(browser):
    with strict_page(browser) as opened:
        yield opened


@pytest.fixture(scope="package")
def talking_browser(playwright, korean_woman, tmp_path_factory):
    """Its microphone hears a real recording, over and over."""
    soundfile.write(path := tmp_path_factory.mktemp("microphone") / "heard.wav", korean_woman, RATE)
    with launch(playwright, FAKE_DEVICES, f"--use-file-for-fake-audio-capture={path}") as browser:
        yield browser


@pytest.fixture
def talking_page(talking_browser):
    with strict_page(talking_browser) as page:
        page.context.grant_permissions(["microphone"])
        yield page


@pytest.fixture
def scripted(page, daemon):
    yield (script := Scripted(page, daemon))
    script.start_afresh()


def longest(corpus, language, gender):
    clips = [clip for clip in corpus if (clip.language, clip.gender) == (language, gender) and clip.set != "accents"]
    return read(max(clips, key=lambda clip: clip.seconds).path)[: 10 * RATE]


@pytest.fixture(scope="package")
def korean_woman(corpus):
    return longest(corpus, "ko", "female")


@pytest.fixture(scope="package")
def spanish_man(corpus):
    return longest(corpus, "es", "male")


@pytest.fixture
def conversation(korean_woman, spanish_man, tmp_path):
    path = tmp_path / "two people.wav"
    soundfile.write(path, np.concatenate([korean_woman, np.zeros(RATE), spanish_man]), RATE)
    return path
