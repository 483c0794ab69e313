from playwright.sync_api import expect

from tests.page.support import MARKUP, PHONE, assert_fits, assert_in_sight, card, download, visit
from tests.page.test_recording import choose
from tests.support.calls import prompt_path


def test_captions_are_the_latest_phrases_as_text_in_their_own_direction(scripted):
    scripted.visit()
    scripted.publish("a", "start", source="test", metadata={}, candidates=[])
    for language, text in (("en", "gone"), ("en", MARKUP), ("es", "Hola."), ("ar", "مرحبا، كيف حالك؟")):
        scripted.publish("a", "transcript", start=0, end=1, speaker="Ana", language=language, text=text, english="Hi.")
    texts = scripted.page.locator(".captions [data-field=text]")
    expect(texts).to_have_text([MARKUP, "Hola.", "مرحبا، كيف حالك؟"])
    expect(texts.last).to_have_css("direction", "rtl")
    expect(scripted.page.locator(".captions > *").last).to_contain_text("Ana · Arabic")
    scripted.publish("a", "transcript", start=1, end=2, speaker="Ana", language="es", text="Eh.", confidence=0.3)
    expect(scripted.page.locator(".captions [data-field=doubt]")).to_have_text(["", "", "Doubtful text"])
    scripted.publish("a", "decision", language="es", confidence=1, reason="asked", route="es", results={})
    expect(card(scripted.page, "language")).to_contain_text("Asked for Spanish")


def test_the_newest_caption_is_in_sight_on_a_laptop_and_a_phone(scripted):
    scripted.visit()
    scripted.publish("a", "start")
    for text in ("Una frase muy larga. " * 9, "Otra igual de larga. " * 9, "La última."):
        scripted.publish("a", "transcript", start=0, end=1, speaker="Ana", language="es", text=text, english=text[::-1])
    for size in ({"width": 1280, "height": 640}, PHONE):
        scripted.page.set_viewport_size(size)
        scripted.page.reload()
        assert_in_sight(scripted.page.get_by_text("La última."))


def test_a_recording_is_transcribed_on_request(page, daemon):
    visit(page, daemon.url, "recording")
    choose(page, prompt_path("en", "conf-onlyperson"))
    expect(page.locator(".segments button")).to_contain_text("English")
    expect(page.locator(".segments [data-field=text]")).to_be_hidden()
    page.get_by_label("Transcribe").check()
    text = page.locator(".segments [data-field=text]")
    expect(text).to_contain_text("the only person in this conference")
    text.hover(position={"x": 13, "y": 10})
    page.mouse.down()
    text.hover(position={"x": 900, "y": 10})
    page.mouse.up()
    assert "the only person" in page.evaluate("String(getSelection())")
    saved = download(page, "Text")
    assert saved == ["conf-onlyperson.txt", f"[0:00] unknown-1: {text.inner_text()}\n"]
    page.set_viewport_size(PHONE)
    page.reload()
    expect(page.get_by_label("Transcribe")).to_be_checked()
    assert download(page, "Text") == saved
    assert_fits(page)
