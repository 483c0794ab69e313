import re

from playwright.sync_api import expect

from tests.page.support import PHONE, call, result, second_tab, visit
from tests.support.daemon import wait_for

IS_DRAWN = "(canvas) => canvas.ariaLabel.includes('Speech, Language, ')"
TIMELINE = "document.querySelector('[data-view=live] canvas').toDataURL()"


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
            const values = [[0, 99], [94, 2], [96, 4], [98, null], [99, 1]];
            trend.show(values.map(([step, cpu]) => ({ step, cpu })), "cpu");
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


def test_a_reloaded_page_and_a_second_tab_show_what_one_that_stayed_open_does(scripted):
    page = scripted.page
    scripted.visit("wallboard")
    for stream in ("changed", "changed", "forgot", "open"):
        scripted.publish(stream, "start", line="clinic")
        scripted.update(stream, 20, language=result(es=0.9, en=0.1), speaker=result(Ada=1))
        scripted.publish(stream, "decision", language="es", route="madrid")
        scripted.publish(stream, "turn", start=0, end=2, language="es", speaker="Ada")
        scripted.publish(stream, "transcript", start=0, end=2, language="es", speaker="Ada", text="Hola.")
        for code in ("bad-message", "stalled", "forgotten" if stream == "forgot" else "resumed"):
            scripted.publish(stream, "status", code=code, message=code)
        scripted.update(stream, 80, language=result(es=0.1, en=0.9), speaker=result(Bo=1))
        reason = "confident" if stream == "forgot" else "changed"
        scripted.publish(stream, "decision", language="en", route="london", reason=reason)
        if stream != "open":
            scripted.publish(stream, "end")

    def seen(tab):
        tab.bring_to_front()
        tab.get_by_role("link", name="Wallboard").click()
        expect(tab.locator(".tile[data-key=open] [data-field=decided]")).to_have_text("changed at 0:10")
        expect(tab.locator("[data-field=median]")).to_have_text("2.0 s")
        board = tab.locator(".tiles, .past").all_inner_texts()
        tab.locator(".tile").click()
        wait_for(lambda: tab.locator("canvas:visible").evaluate(IS_DRAWN), "the timeline")
        return board, tab.locator(".readout, .captions").all_inner_texts(), tab.evaluate(TIMELINE)

    stayed = seen(page)
    assert "in 8.0 s" in stayed[0][1]
    assert seen(second_tab(page)) == stayed
    page.reload()
    assert seen(page) == stayed


def test_a_tile_cuts_no_language_short(scripted):
    scripted.page.set_viewport_size(PHONE)
    scripted.visit("wallboard")
    scripted.publish("a", "start", line="a-line-with-a-long-name", metadata={"caller": "+442079460000"})
    scripted.publish("a", "decision", language="lb", reason="remembered", route="luxembourg")
    shown = scripted.page.locator(".tile .verdict")
    expect(shown).to_have_text("Luxembourgish")
    for width in (390, 440, 1280):
        scripted.page.set_viewport_size({"width": width, "height": 800})
        assert shown.evaluate("(word) => word.scrollWidth <= word.clientWidth && word.clientHeight < 30")


def test_an_id_that_is_used_again_keeps_each_call_and_long_names_are_whole(scripted):
    page, stream, route = scripted.page, "CA" + "0123456789abcdef" * 2, "a-queue-with-a-rather-long-name-for-spanish"
    scripted.visit("wallboard")
    for number, language in enumerate(("es", "fr", "de")):
        scripted.publish(stream, "start", at=f"2027-01-01T00:0{number}:00Z")
        scripted.publish(stream, "decision", language=language, route=route)
        if language != "de":
            scripted.publish(stream, "end", at=f"2027-01-01T00:0{number}:30Z")
    expect(page.locator(".recent .verdict")).to_have_text(["French", "Spanish"])
    expect(page.locator(".recent a").first).to_have_attribute("href", f"#history?q={stream}")
    cells = page.locator(".tile .name, .tile .route, .tile, .recent td")
    assert cells.evaluate_all(
        "(all) => all.every((n) => n.scrollWidth <= n.clientWidth && n.scrollHeight <= n.clientHeight + 1)"
    )
    page.locator(".tile").click()
    expect(page.get_by_label("Stream", exact=True).locator("option")).to_have_text([stream])
