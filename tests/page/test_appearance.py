import io
from itertools import combinations

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from earmark.language.codes import ALL_NAMES
from tests.page.support import PHONE, card, chromium_only, result, second_tab, timeline_pixels, verdict, visit
from tests.support.daemon import wait_for

LANGUAGES = ("en", "es", "fr", "de", "it", "ar", "ur", "ko")


def lightness(page):
    return np.mean(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"))


@chromium_only
def test_the_theme_follows_the_system_until_it_is_chosen(scripted):
    page = scripted.page
    scripted.visit()
    scripted.publish("a", "start")
    scripted.update("a", 20, language=result(en=0.9, other=0.1))
    expect(verdict(page, "language")).to_have_text("English")
    assert lightness(page) > 200
    page.emulate_media(color_scheme="dark")
    wait_for(lambda: lightness(page) < 50, "the dark theme")
    wait_for(lambda: timeline_pixels(page, "[data-key=language] .verdict") > 50, "the timeline to follow")
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    wait_for(lambda: lightness(page) > 200, "the chosen theme")


def test_every_view_fits_a_phone(scripted, conversation):
    page = scripted.page
    page.set_viewport_size({"width": 320, "height": 640})
    scripted.visit("wallboard")
    for stream in ("w" * 128, "m" * 128):
        scripted.publish(stream, "start", metadata={"from": "9" * 200})
        scripted.update(stream, language=result(lb=1), speaker=result(**{"n" * 64: 1}))
        scripted.publish(stream, "decision", language="lb", route="r" * 99)
        scripted.publish(stream, "status", code="bad-message", message="x" * 200)
    scripted.publish("m" * 128, "end")

    def assert_fits(selector):
        expect(page.locator(selector).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320

    assert_fits(".recent tr")
    page.locator(".tile").click()
    assert_fits("[data-view=live] .card")
    assert card(page, "language").bounding_box()["y"] < page.locator(".plot:visible").bounding_box()["y"]
    page.set_input_files(".drop [type=file]", conversation)
    assert_fits(".segments button")


def test_the_keyboard_reaches_a_stream_and_keeps_its_place(scripted):
    page, keys = scripted.page, scripted.page.keyboard

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(20):
            keys.press("Tab")
            if target.evaluate("(node) => node === document.activeElement"):
                return expect(target).to_have_css("outline-style", "solid")
        pytest.fail(f"Tab never reached {target}")

    scripted.visit()
    for stream in "abc":
        scripted.publish(stream, "start")
    tab_to(page.get_by_role("link", name="Wallboard"))
    keys.press("Enter")
    tab_to(page.locator(".tile[data-key=b]"))
    scripted.publish("a", "end")
    expect(page.locator(".tile")).to_have_count(2)
    keys.press("Enter")
    expect(page.get_by_label("Stream")).to_have_value("b")
    expect(page.get_by_label("Stream")).to_be_focused()
    keys.press("ArrowDown")
    expect(page).to_have_url(page.url.split("#")[0] + "#live/c")


def test_candidates_are_typed_and_remembered(page, daemon):
    visit(page, daemon.url)
    button = page.get_by_role("button", name="Languages")
    button.press("Enter")
    page.keyboard.type("es\nurd\n\n")
    expect(button).to_have_text("Languages: Spanish, Urdu")
    button.press("Enter")
    page.keyboard.type("en\n")
    page.keyboard.press("Escape")
    page.reload()
    expect(button).to_have_text("Languages: Spanish, Urdu")
    expect(second_tab(page).get_by_role("button", name="Languages")).to_have_text("Languages: Spanish, Urdu")


def test_apply_takes_what_is_ticked_and_not_what_was_searched_for(page, daemon):
    page.set_viewport_size(PHONE)
    visit(page, daemon.url)
    button, search = page.get_by_role("button", name="Languages"), page.get_by_label("Search the languages")
    for text, language, chosen in (("po", "Polish", "Polish"), ("es", "Estonian", "Polish, Estonian")):
        button.click()
        search.fill(text)
        page.get_by_role("checkbox", name=language).check()
        page.get_by_role("button", name="Apply").click()
        expect(button).to_have_text(f"Languages: {chosen}")
    button.click()
    search.fill("po")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".choices :checked")).to_have_count(2)
    page.reload()
    expect(button).to_have_text("Languages: Polish, Estonian")


def test_a_label_keeps_its_colour_whatever_its_rank_or_stream(scripted):
    colours = []
    for stream, language in [("a", result(es=0.9, cy=0.1)), ("b", result(en=0.5, cy=0.3, es=0.2))]:
        scripted.page.goto("about:blank")
        scripted.visit(stream=stream)
        scripted.publish(stream, "start")
        scripted.update(stream, language=language)
        bars = [card(scripted.page, "language").locator(f"[data-key={code}]") for code in ("es", "cy")]
        colours.append([bar.evaluate("(bar) => getComputedStyle(bar).getPropertyValue('--colour')") for bar in bars])
    assert colours[0] == colours[1]
    assert all(colours[0])


def cielab(srgb):
    linear = np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    x, y, z = np.cbrt(np.array([[0.434, 0.376, 0.19], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]) @ linear)
    return np.array([116 * y, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("theme", ["light", "dark"])
@chromium_only
def test_the_common_languages_colours_stay_apart_for_colour_blind_readers(scripted, theme):
    page = scripted.page
    page.emulate_media(color_scheme=theme)
    scripted.visit("wallboard")
    for language in LANGUAGES:
        scripted.publish(language, "start")
        scripted.publish(language, "decision", language=language)
    marks = page.locator(".tile [data-kind=answer]")
    expect(marks).to_have_count(len(LANGUAGES))
    places = [
        (round(box["y"] + box["height"] / 2), round(box["x"] + 5)) for box in (m.bounding_box() for m in marks.all())
    ]
    devtools = page.context.new_cdp_session(page)
    for vision in ("none", "protanopia", "deuteranopia", "tritanopia"):
        devtools.send("Emulation.setEmulatedVisionDeficiency", {"type": vision})
        with av.open(io.BytesIO(page.screenshot())) as picture:
            pixels = next(picture.decode()).to_ndarray(format="rgb24") / 255
        seen = [cielab(pixels[place]) for place in places]
        assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 14, vision


def test_candidates_can_be_pasted_left_unentered_or_given_by_their_own_names(page, daemon):
    visit(page, daemon.url)
    button, search = page.get_by_role("button", name="Languages"), page.get_by_label("Search the languages")
    button.click()
    search.evaluate(
        """(box) => {
            const event = new Event("paste", { cancelable: true });
            event.clipboardData = { getData: () => "ESPAÑOL\\r\\npt-BR; klingon\\n" };
            box.dispatchEvent(event);
        }"""
    )
    expect(search).to_have_value("klingon")
    page.get_by_role("button", name="Apply").click()
    assert search.evaluate("(box) => box.validationMessage") == "No language is called klingon."
    search.fill("francais, العربية de en")
    page.get_by_role("button", name="Apply").click()
    expect(button).to_have_text("Languages: 6 chosen")
    assert set(page.evaluate("localStorage['earmark-candidates']").split(",")) == {"es", "pt", "fr", "ar", "de", "en"}


def test_the_page_takes_every_name_that_the_settings_take(page, daemon):
    visit(page, daemon.url)
    button = page.get_by_role("button", name="Languages")
    button.click()
    page.get_by_label("Search the languages").fill("Mandarin, FARSI, Castellano, Kreyòl Ayisyen, o'zbek, Can")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Apply").click()
    expect(button).to_have_text("Languages: 6 chosen")
    assert set(page.evaluate("localStorage['earmark-candidates']").split(",")) == {"zh", "fa", "es", "ht", "uz", "yue"}
    wanted = {name: code for code, names in ALL_NAMES.items() for name in names}
    best = (
        "async (names) => names.map((await import('/static/js/language-search.js')).matching).map((codes) => codes[0])"
    )
    assert dict(zip(wanted, page.evaluate(best, [*wanted]), strict=True)) == wanted


SMALL_OR_UNREACHABLE = """(least) => [...document.querySelectorAll("body *")].filter((node) => {
    const { width, height } = node.getBoundingClientRect();
    const isControl = node.matches("a, button, select, input:not([type=checkbox]), label:has([type=checkbox])");
    const scrolls = /auto/.test(getComputedStyle(node).overflowY) && node.scrollHeight > node.clientHeight;
    const isReachable = node.hasAttribute("tabindex") || node.querySelector("a, button, input");
    return width && ((isControl && Math.min(width, height) < least - 0.5) || (scrolls && !isReachable));
}).map((node) => node.outerHTML.slice(0, 80))"""


def test_every_control_is_large_enough_and_all_that_scrolls_takes_the_keyboard(scripted, conversation):
    page = scripted.page

    def check():
        for least in (24, 44):
            page.evaluate("(least) => document.documentElement.style.setProperty('--target', `${least}px`)", least)
            assert page.evaluate(SMALL_OR_UNREACHABLE, least) == []

    page.set_viewport_size({"width": 360, "height": 640})
    scripted.visit("wallboard")
    scripted.simulate(30, 12, call_seconds=10)
    expect(page.locator(".faults li").first).to_be_visible()
    check()
    for view, sign in (("Live", ".card"), ("History", ".filters"), ("Recording", ".drop")):
        page.get_by_role("link", name=view, exact=True).click()
        if view == "Recording":
            page.set_input_files(".drop [type=file]", conversation)
        expect(page.locator(".segments button" if view == "Recording" else f"{sign}:visible").first).to_be_visible()
        check()
    for dialog in ("Languages", "Voices"):
        page.get_by_role("button", name=dialog).click()
        check()
        page.keyboard.press("Escape")
