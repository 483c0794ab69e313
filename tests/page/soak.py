"""Measures the wallboard with 100 streams: `python -m tests.page.soak`."""

import numpy as np
from playwright.sync_api import sync_playwright

from tests.page.support import Scripted, launch
from tests.support.daemon import Daemon

STREAMS = 100
LIVE_SECONDS = 20
FRAME_GAPS = """async ([streams, seconds]) => {
    const feeding = setInterval(() => simulate(streams, 0.1), 100);
    const frames = [await new Promise(requestAnimationFrame)];
    while (frames.at(-1) - frames[0] < 1000 * seconds) frames.push(await new Promise(requestAnimationFrame));
    clearInterval(feeding);
    return frames.slice(1).map((time, index) => time - frames[index]);
}"""


def main():
    with Daemon() as daemon, sync_playwright() as playwright, launch(playwright) as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        devtools = page.context.new_cdp_session(page)
        scripted = Scripted(page, daemon.url)
        scripted.visit("wallboard")
        for minute in range(1, 61):
            scripted.simulate(STREAMS, 60)
            if minute % 10 == 0:
                devtools.send("HeapProfiler.collectGarbage")
                heap = devtools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
                print(f"after {minute} minutes of events: {heap:.1f} MB of heap, {page.locator('*').count()} elements")
        gaps = page.evaluate(FRAME_GAPS, [STREAMS, LIVE_SECONDS])
        print(
            f"in real time: {len(gaps) / LIVE_SECONDS:.0f} frames a second, 99% within {np.percentile(gaps, 99):.0f} ms"
        )


if __name__ == "__main__":
    main()
