"""Measures the wallboard with 100 streams: `python -m tests.page.soak`."""

import time

import numpy as np
from playwright.sync_api import sync_playwright

from tests.page.support import Scripted, launch, scriptable_daemon

STREAMS = 100
LIVE_SECONDS = 20
NOTE_FRAMES = """() => {
    window.frameTimes = [];
    const note = (time) => frameTimes.push(time) && requestAnimationFrame(note);
    requestAnimationFrame(note);
}"""


def main():
    with scriptable_daemon() as daemon, sync_playwright() as playwright, launch(playwright) as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        devtools = page.context.new_cdp_session(page)
        scripted = Scripted(page, daemon)
        scripted.visit("wallboard")
        for minute in range(1, 61):
            scripted.simulate(STREAMS, 60)
            if minute % 10 == 0:
                devtools.send("HeapProfiler.collectGarbage")
                heap = devtools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
                print(f"after {minute} minutes of events: {heap:.1f} MB of heap, {page.locator('*').count()} elements")
        page.evaluate(NOTE_FRAMES)
        began = time.monotonic()
        for hop in range(10 * LIVE_SECONDS):
            scripted.simulate(STREAMS, 0.1)
            time.sleep(max(0, began + (hop + 1) / 10 - time.monotonic()))
        gaps = np.diff(page.evaluate("frameTimes"))
        print(f"in real time: {1000 / gaps.mean():.0f} frames a second, 99% within {np.percentile(gaps, 99):.0f} ms")


if __name__ == "__main__":
    main()
