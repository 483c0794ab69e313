import re

from playwright.sync_api import expect

from tests.page.support import call, result, visit


def test_a_call_goes_from_a_tile_to_the_recent_ones(page, daemon, spanish_man):
    visit(page, daemon.url, "wallboard")
    tile, row = page.locator(".tile[data-key=billing]"), page.locator(".recent [data-key=billing]")
    with call(daemon, "billing", languages="en,es") as send:
        expect(tile).to_contain_text("Listening")
        send(spanish_man)
        expect(tile.locator(".verdict")).to_have_text("Spanish")
        expect(tile).to_contain_text(re.compile(r"in \d+\.\d s"))
    expect(row).to_contain_text("Spanish")
    expect(tile).to_have_count(0)
    expect(page.locator("[data-field=skipped]")).to_have_text(re.compile(r"^\d+$"))

    page.reload()
    expect(row).to_contain_text("Spanish")


def test_a_tile_shows_what_the_router_was_told(scripted):
    scripted.visit("wallboard")
    for stream, time, decision in [
        ("sure", 1.5, {"language": "ur", "route": "lahore"}),
        ("slow", 4.5, {"language": "other"}),
        ("unsure", 8, {"language": None, "reason": "deadline"}),
        ("quiet", 8, {"language": None, "reason": "no-speech"}),
    ]:
        scripted.publish(stream, "start")
        scripted.update(stream, language=result(en=0.99, other=0.01))
        scripted.publish(stream, "decision", time=time, **decision)
    scripted.publish("sure", "decision", time=30, language="de", route="berlin", reason="changed")
    tiles = scripted.page.locator(".tile")
    expect(tiles.locator(".verdict")).to_have_text(["German", "Other", "Not sure", "No speech"])
    expect(tiles.first).to_contain_text("→ berlin")
    expect(tiles.locator("[data-field=decided]")).to_have_text(["changed at 0:30", "in 4.5 s", "in 8.0 s", "in 8.0 s"])
    expect(scripted.page.locator("[data-field=median]")).to_have_text("6.3 s")


def test_a_forgotten_decision_no_longer_stands_and_a_recovery_is_no_fault(scripted):
    page = scripted.page
    scripted.visit()
    scripted.publish("a", "start")
    scripted.publish("a", "decision", language="es")
    scripted.publish("a", "status", code="source-lost", message="it went quiet")
    expect(page.locator(".warning:visible")).to_have_text("It went quiet.")
    for code in ("source-restored", "forgotten"):
        scripted.publish("a", "status", code=code, message=code)
    expect(page.locator(".warning:visible")).to_have_count(0)
    page.get_by_role("link", name="Wallboard").click()
    expect(page.locator(".tile .verdict")).to_have_text("Listening")
    expect(page.locator(".faults [data-field=message]")).to_have_text(["it went quiet"])


def test_a_trend_holds_three_minutes_and_leaves_a_gap_blank(page, daemon):
    visit(page, daemon.url)
    outline = page.evaluate(
        """async () => {
            const box = document.createElement("div");
            const trend = new (await import("./static/js/trend.js")).Trend(box);
            for (const [seconds, value] of [[0, 99], [188, 2], [192, 4], [196, undefined], [198, 1], [199, 7]]) {
                performance.now = () => 1000 * seconds;
                trend.add(value);
            }
            return box.querySelector("path").getAttribute("d");
        }"""
    )
    assert outline == "M84 1L84 -0.5L86 -1V1M89 1L89 -0.25V1"


def test_a_hundred_streams_come_and_go_without_growing_the_page(scripted):
    page = scripted.page
    scripted.visit("wallboard")
    sizes = []
    for seconds, first_tile in [(15, "call-0-1"), (10, "call-0-2")]:
        scripted.simulate(100, seconds, call_seconds=10)
        expect(page.locator(f".tile[data-key={first_tile}]")).to_be_attached()
        expect(page.locator(".tile")).to_have_count(100)
        sizes.append(page.locator("[data-view] *").count())
    assert sizes[0] == sizes[1]


def test_a_stream_keeps_only_its_last_minute(page, daemon):
    visit(page, daemon.url)
    kept = page.evaluate(
        """async () => {
            const store = new (await import("./static/js/store.js")).Store();
            let seq = 0;
            const hear = (type, time, more) => store.hear({ type, stream: "mic", seq: seq++, time, ...more });
            hear("start", 0);
            for (let hop = 1; hop <= 36000; hop++) {
                hear("update", hop / 10, { results: {} });
                if (hop % 100 === 0) for (const type of ["turn", "decision"]) hear(type, hop / 10, { end: hop / 10 });
            }
            const { moments, turns, decisions } = store.get("mic");
            return [moments[0].time, turns[0].end, decisions[0].time];
        }"""
    )
    assert kept == [3540, 3540, 3540]


def test_an_id_that_is_used_again_keeps_each_call_and_long_names_are_whole(scripted):
    page, stream, route = scripted.page, "CA" + "0123456789abcdef" * 2, "a-queue-with-a-rather-long-name-for-spanish"
    scripted.visit("wallboard")
    for number, language in enumerate(("es", "fr", "de")):
        scripted.publish(stream, "start", at=f"2027-01-01T00:0{number}:00Z")
        scripted.publish(stream, "decision", language=language, route=route)
        if language != "de":
            scripted.publish(stream, "end", at=f"2027-01-01T00:0{number}:30Z")
    expect(page.locator(".recent .verdict")).to_have_text(["French", "Spanish"])
    expect(page.locator(".recent a").first).to_have_attribute("href", re.compile("^#history/"))
    cells = page.locator(".tile .name, .tile .route, .tile, .recent td")
    assert cells.evaluate_all(
        "(all) => all.every((n) => n.scrollWidth <= n.clientWidth && n.scrollHeight <= n.clientHeight + 1)"
    )
    page.locator(".tile").click()
    expect(page.get_by_label("Stream", exact=True).locator("option")).to_have_text([stream])
