from playwright.sync_api import expect

from tests.page.support import MARKUP, card, visit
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


def test_a_recording_is_transcribed_on_request(page, daemon):
    visit(page, daemon.url, "recording")
    choose(page, prompt_path("en", "conf-onlyperson"))
    expect(page.locator(".segments button")).to_contain_text("English")
    expect(page.locator(".segments [data-field=text]")).to_be_hidden()
    page.get_by_label("Transcribe").check()
    expect(page.locator(".segments button")).to_contain_text("the only person in this conference")
