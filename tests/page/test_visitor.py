"""Somebody who is not the daemon's own account, as is anyone behind a proxy."""

import pytest
from playwright.sync_api import expect

from tests.page.proxy import Proxy
from tests.page.support import PHONE, assert_in_sight, call, visit, wait_for_spectrogram
from tests.support.daemon import Daemon
from tests.telephony.callers import new_id

TOKEN, WATCHING, REVIEWING = "the-token-of-the-owner", "a-token-for-watching", "a-token-for-reviewing"


@pytest.fixture(scope="module")
def url(classifier):
    with (
        Daemon("--source", "demo", env={"EARMARK_OWNER_TOKEN": TOKEN}) as daemon,
        Proxy(daemon, b"X-Forwarded-For: 127.0.0.1\r\n") as proxy,
    ):
        with call(daemon, "earlier"):
            pass
        yield proxy.url


def enter(page, token):
    field = page.get_by_label("Token", exact=True)
    field.fill(token)
    field.press("Enter")


def test_the_live_view_works_and_offers_the_spectrogram_for_the_token(page, url):
    visit(page, url, stream="demo")
    expect(page.locator(".badge")).to_have_text("Live")
    page.get_by_role("button", name="Enter a token").click()
    enter(page, "a guess")
    expect(page.get_by_text("That token was not accepted")).to_be_visible()
    enter(page, TOKEN)
    wait_for_spectrogram(page)
    expect(page.get_by_role("button", name="Enter a token")).to_be_hidden()


def test_the_history_says_which_token_it_needs_and_then_opens(page, url):
    visit(page, url, "history")
    expect(page.locator("dialog#token")).to_contain_text("owner_token")
    enter(page, TOKEN)
    expect(page.locator(".calls")).to_contain_text("earlier")
    expect(page.locator("#notices .notice")).to_have_count(0)


def test_a_visitor_without_the_token_is_told_why_and_can_go_on(page, url):
    visit(page, url)
    page.locator("[data-action=voices]:visible").first.click()
    page.locator("dialog#token").get_by_role("button", name="Cancel").click()
    expect(page.locator("dialog#voices .notice")).to_contain_text("the daemon's own account")
    expect(page.locator("dialog#token")).to_be_hidden()
    expect(page.locator("#connection")).to_have_text("Connected")


@pytest.fixture(scope="module")
def guarded(classifier):
    with Daemon(config=f'tokens.events = "{WATCHING}"\ntokens.history = "{REVIEWING}"\ntoken = "{TOKEN}"') as daemon:
        yield daemon


def test_a_weaker_token_is_joined_by_a_stronger_one(page, guarded):
    with call(guarded, stream := new_id(), token=TOKEN):
        pass
    page.set_viewport_size(PHONE)
    page.goto(f"{guarded.url}/?token={WATCHING}#history")
    page.get_by_role("link", name=stream).click()
    label = page.get_by_role("button", name="0 Other")
    label.click()
    expect(page.locator("dialog#token")).to_contain_text("needs a token from tokens.history")
    assert_in_sight(page.get_by_label("Token", exact=True))
    page.get_by_role("button", name="Cancel").click()
    page.locator(".notice", has_text="was not saved").get_by_role("button", name="Enter a token").click()
    enter(page, REVIEWING)
    expect(page.locator(".notice")).to_have_count(0)
    page.reload()
    label.click()
    expect(label).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#connection")).to_have_text("Connected")


def test_a_refused_microphone_is_told_the_daemons_own_cause(talking_page, guarded):
    page = talking_page
    page.goto(f"{guarded.url}/?token={WATCHING}")
    page.locator("#microphone").click()
    expect(page.locator("dialog#token")).to_contain_text("needs a token from tokens.audio")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".notice")).to_contain_text("needs a token from tokens.audio")
