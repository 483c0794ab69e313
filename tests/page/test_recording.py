import json
import os
import re
import subprocess

import numpy as np
import soundfile
from playwright.sync_api import expect

from earmark.common.units import RATE
from earmark.http.uploads import LARGEST_BYTES, LONGEST_HOURS
from tests.page.support import (
    KEEP_DOWNLOADS,
    MARKUP,
    PHONE,
    allow,
    assert_failure_is_told,
    assert_fits,
    card,
    chromium_only,
    drop,
    hold,
    refuse,
    second_tab,
    timeline_pixels,
    verdict,
    visit,
    wait_for_spectrogram,
)
from tests.support.daemon import wait_for
from tests.support.needs import need_program
from tests.support.recordings import wav_bytes
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, encode, tone

LISTEN_TO_THE_SPEAKERS = """
    let analyser;
    Object.defineProperty(BaseAudioContext.prototype, "destination", {
        get() { return (analyser ??= new AnalyserNode(this, { smoothingTimeConstant: 0 })) },
    });
    window.isAudible = (hertz) => {
        if (!analyser) return false;
        const decibels = new Float32Array(analyser.frequencyBinCount);
        analyser.getFloatFrequencyData(decibels);
        return decibels[Math.round((hertz * analyser.fftSize) / analyser.context.sampleRate)] > -50;
    };
"""


def choose(page, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files(path)


def test_a_dropped_recording_is_shown_and_its_segments_play_and_its_results_outlast_a_reload(
    page, daemon, conversation, spanish_man
):
    visit(page, daemon.url, "wallboard")
    drop(page, f"{MARKUP}.WAV", conversation.read_bytes())
    expect(page.locator("[data-field=file]")).to_have_text(f"{MARKUP}.WAV")
    segments = page.locator(".segments button")
    expect(segments.first).to_contain_text("Korean")
    expect(segments.last).to_contain_text("Spanish")
    expect(card(page, "language").locator("li").nth(1)).to_contain_text(re.compile("Korean|Spanish"))
    wait_for_spectrogram(page)

    canvas, cursor = page.locator("canvas:visible"), page.locator(".cursor:visible")
    canvas.click(position={"x": 300, "y": 100})
    page.wait_for_function("() => document.querySelector('.plot audio').currentTime > 0")
    expect(cursor).to_have_css("left", re.compile(r"^(29[89]|300)(\.|px)"))
    segments.last.click()
    expect(page.locator(".segments > *").last).to_have_attribute("aria-current", "true")
    page.wait_for_function("() => document.querySelector('.plot audio').played.length > 0")
    assert page.locator(".plot audio").evaluate("(audio) => audio.played.start(0)") > 8

    shown = page.locator("[data-view=recording] :is(.readout, .segments, header)")
    before = shown.all_text_contents()
    page.reload()
    expect(page.locator(".reloaded")).to_contain_text(f"but the audio was not. Choose {MARKUP}.WAV again")
    assert shown.all_text_contents() == before
    expect(canvas).to_have_attribute("aria-label", re.compile("Not kept through a reload, Speech, Language, Gender,"))
    expect(page.get_by_role("button", name="CSV")).to_be_disabled()
    expect(segments.last).to_be_disabled()
    assert page.evaluate("async () => [localStorage.length, await indexedDB.databases()]") == [0, []]
    expect(second_tab(page).locator("[data-field=file]")).to_be_empty()

    page.bring_to_front()
    daemon.http.post("/v1/speakers/Ada", content=wav_bytes(spanish_man[: 7 * RATE])).raise_for_status()
    try:
        expect(page.locator(".reloaded")).to_contain_text("because the enrolled voices have changed since")
    finally:
        daemon.http.delete("/v1/speakers/Ada")
    expect(page.locator(".analysis:visible")).to_have_count(0)
    assert "segments" not in page.evaluate("JSON.stringify({ ...sessionStorage })")


@chromium_only
def test_each_download_is_the_daemons_report_under_the_chosen_candidates(page, daemon, spanish_man, tmp_path):
    path = tmp_path / "llamada ñ.flac"
    soundfile.write(path, spanish_man[: 4 * RATE], RATE)
    visit(page, daemon.url, "recording")
    choose(page, path)
    expect(card(page, "language")).to_contain_text("Spanish")
    page.get_by_role("button", name="Languages").click()
    for name in ("Spanish", "Welsh"):
        page.get_by_label(name).check()
    page.get_by_role("button", name="Apply").click()
    expect(card(page, "language").locator("li")).to_have_count(3)

    reports = {}
    for kind in ("json", "csv", "rttm", "html"):
        with page.expect_download() as download:
            page.get_by_role("button", name=kind.upper()).click()
        assert download.value.suggested_filename == f"llamada ñ.{kind}"
        reports[kind] = download.value.path().read_text()
    end = json.loads(reports["json"])
    assert (end["file"], set(end["results"]["language"]["probs"])) == (path.name, {"es", "cy", "other"})
    assert path.name in reports["csv"]
    assert reports["csv"].startswith("\ufefffile,")
    assert reports["rttm"].startswith("SPEAKER ")
    assert "Spanish" in reports["html"]


def test_a_file_that_is_not_audio_is_named_and_the_next_one_works(page, daemon, tmp_path):
    visit(page, daemon.url, "recording")
    for name, content, cause in [("empty.wav", b"", "is empty"), ("notes.mp3", b"hello " * 99, "is not a recording")]:
        drop(page, name, content)
        expect(page.locator(".notice")).to_contain_text(f"{name}: {cause}")
        expect(page.locator(".analysis:visible")).to_have_count(0)
    soundfile.write(tmp_path / "silence.wav", np.zeros(RATE), RATE)
    choose(page, tmp_path / "silence.wav")
    expect(verdict(page, "language")).to_have_text("No speech")
    expect(page.locator(".notice")).to_have_count(0)


def test_an_error_partway_through_is_not_shown_as_a_result(page, daemon):
    lines = [{"type": "start", "stream": "long.wav", "seq": 0, "time": 0}, {"detail": "at most 4 hours of audio"}]
    page.route("**/v1/classify*", lambda route: route.fulfill(body="".join(f"{json.dumps(one)}\n" for one in lines)))
    visit(page, daemon.url, "recording")
    drop(page, "long.wav", b"RIFF")
    expect(page.locator(".notice")).to_contain_text("at most 4 hours of audio")
    expect(page.locator(".analysis:visible")).to_have_count(0)


def test_a_format_that_the_browser_cannot_play_is_still_analysed(page, daemon, korean_woman, tmp_path):
    path = tmp_path / "voicemail.wma"
    encode = [need_program("ffmpeg", "ffmpeg"), "-v", "error", "-f", "f32le", "-ar", str(RATE), "-i", "-", path]
    subprocess.run(encode, input=korean_woman[: 5 * RATE].tobytes(), check=True)
    visit(page, daemon.url, "recording")
    choose(page, path)
    expect(verdict(page, "language")).to_have_text("Korean")
    expect(page.get_by_text("cannot play this format")).to_be_visible()
    wait_for_spectrogram(page)


@chromium_only
def test_a_stereo_calls_parties_are_shown_and_reported_apart(page, daemon, tmp_path):
    path = encode(np.stack([RUSSIAN_WOMAN.samples(), SPANISH_MAN.samples()], axis=1), tmp_path / "call.wav")
    page.set_viewport_size(PHONE)
    visit(page, daemon.url, "recording")
    choose(page, path)
    expect(page.locator(".notice")).to_contain_text("a party on each channel")
    expect(page.get_by_label("Channel")).to_have_value("Channel 1")
    expect(verdict(page, "gender")).to_have_text("Female")
    page.get_by_label("Channel").select_option("All channels")
    expect(page.locator(".warning:visible")).to_contain_text("their voices were mixed")
    for channel, gender in [("Channel 1", "Female"), ("Channel 2", "Male")]:
        page.get_by_label("Channel").select_option(channel)
        expect(verdict(page, "gender")).to_have_text(gender)
    page.reload()
    expect(page.get_by_label("Channel")).to_have_value("Channel 2")
    expect(verdict(page, "gender")).to_have_text("Male")
    choose(page, path)
    expect(page.locator(".reloaded")).to_be_hidden()
    wait_for_spectrogram(page)
    assert_fits(page)
    assert_failure_is_told(page, "RTTM", "call.channel-2.rttm was not made", "/v1/classify", "POST")
    with page.expect_download() as download:
        page.get_by_role("button", name="RTTM").click()
    assert download.value.suggested_filename == "call.channel-2.rttm"
    assert {line.split()[2] for line in download.value.path().read_text().splitlines()} == {"2"}
    with page.expect_download() as download:
        page.get_by_role("button", name="JSON").click()
    assert json.loads(download.value.path().read_text())["channel"] == 2


@chromium_only
def test_only_the_chosen_channel_is_played(page, daemon, tmp_path):
    path = encode(np.stack([tone(500, 3), tone(2000, 3)], axis=1), tmp_path / "tones.wav")
    page.add_init_script(LISTEN_TO_THE_SPEAKERS)
    visit(page, daemon.url, "recording")
    choose(page, path)
    page.locator(".plot audio").evaluate("(audio) => (audio.loop = true) && audio.play()")
    for channel, tones in [("Channel 2", [2000]), ("Channel 1", [500]), ("All channels", [500, 2000])]:
        page.get_by_label("Channel").select_option(channel)
        page.wait_for_function("(tones) => String([500, 2000].filter(isAudible)) === String(tones)", arg=tones)


def test_the_number_of_people_can_be_given_and_a_download_outlasts_the_next_analysis(page, daemon, conversation):
    page.set_viewport_size(PHONE)
    visit(page, daemon.url, "recording")
    choose(page, conversation)
    expect(verdict(page, "speaker")).to_have_text("Several")
    page.evaluate(KEEP_DOWNLOADS)
    hold(page, "/v1/classify")
    page.get_by_role("button", name="RTTM").click()
    page.get_by_label("How many people talk?").press("1")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Analysing")).to_be_visible()
    allow(page)
    expect(verdict(page, "speaker")).to_have_text("unknown-1")
    assert "unknown-2" in page.wait_for_function("() => window.downloaded").json_value()[1]


def test_a_files_name_is_shown_without_control_and_direction_characters(page, daemon):
    visit(page, daemon.url, "recording")
    drop(page, "تماس\u200cها\u202e\x07.wav", wav_bytes(np.zeros(RATE)))  # noqa: RUF001
    expect(verdict(page, "language")).to_have_text("No speech")
    assert page.locator("[data-field=file]").text_content() == "تماس\u200cها?.wav"  # noqa: RUF001
    drop(page, "a\u202eb.wav", b"")
    expect(page.locator(".notice")).to_contain_text("ab.wav: is empty")


def test_damage_is_mentioned(page, daemon, tmp_path):
    data = bytearray(encode(tone(300, 3), tmp_path / "tone.m4a").read_bytes())
    data[2000:6000] = b"\xff" * 4000
    visit(page, daemon.url, "recording")
    drop(page, "tone.m4a", data)
    expect(page.locator(".warning:visible")).to_contain_text("could not be decoded")
    expect(page.get_by_label("Channel")).to_be_hidden()


def test_the_limit_is_stated_and_a_larger_file_is_told_so(page, daemon, tmp_path):
    (path := tmp_path / "huge.wav").touch()
    os.truncate(path, LARGEST_BYTES + 1)
    visit(page, daemon.url, "recording")
    expect(page.locator(".drop")).to_contain_text(f"up to {LARGEST_BYTES >> 20} MiB and {LONGEST_HOURS} hours")
    choose(page, path)
    expect(page.locator(".notice")).to_contain_text(f"at most {LARGEST_BYTES >> 20} MiB")


def test_a_segment_stops_at_its_end(page, daemon, spanish_man, tmp_path):
    soundfile.write(path := tmp_path / "word.wav", np.pad(spanish_man[: 3 * RATE], (0, 60 * RATE)), RATE)
    visit(page, daemon.url, "recording")
    choose(page, path)
    page.locator(".segments button").last.click()
    page.wait_for_function(
        "(audio) => audio.paused && audio.played.length", arg=page.locator(".plot audio").element_handle()
    )
    assert page.locator(".plot audio").evaluate("(audio) => audio.currentTime") < 30


def test_a_failure_keeps_the_last_result_and_every_message(page, daemon, tmp_path):
    soundfile.write(path := tmp_path / "silence.wav", np.zeros(RATE), RATE)
    visit(page, daemon.url, "recording")
    choose(page, path)
    expect(verdict(page, "language")).to_have_text("No speech")
    drop(page, "notes.mp3", b"hello " * 99, "more.mp3")
    expect(page.locator(".notice")).to_contain_text(["Only notes.mp3 was opened", "notes.mp3: is not a recording"])
    expect(page.locator("[data-field=file]")).to_have_text("silence.wav")
    expect(verdict(page, "language")).to_have_text("No speech")

    refuse(page, "/v1/classify", "POST")
    page.get_by_label("Transcribe").click()
    expect(page.locator(".notice")).to_contain_text(["The recording was not analysed: the disk is full."])
    expect(page.get_by_label("Transcribe")).not_to_be_checked()
    allow(page)

    path.unlink()
    page.get_by_role("button", name="CSV").click()
    expect(page.locator(".notice").last).to_contain_text("silence.wav cannot be read")

    hold(page, "/v1/classify")
    drop(page, "slow.wav", b"RIFF")
    expect(page.get_by_text("Analysing")).to_be_visible()
    page.reload()
    expect(page.locator(".reloaded")).to_contain_text("slow.wav were not kept through the reload, because its analysis")


def test_hours_of_results_are_kept_and_results_that_do_not_fit_are_owned_up_to(page, daemon):
    keep = """async ([hops, letters]) => {
        const { keep } = await import("./static/js/kept-recording.js");
        const { Stream } = await import("./static/js/stream.js");
        const stream = new Stream({ stream: "long.wav" });
        const results = { language: { top: "es", probs: { es: 0.9, en: 0.1 } } };
        for (let hop = 1; hop <= hops; hop++) stream.hear({ type: "update", time: hop / 10, speech: 1, results });
        const segments = [{ start: 0, end: 1, language: "es", speaker: "unknown-1", text: "a".repeat(letters) }];
        stream.hear({ type: "end", time: hops / 10, speech_seconds: 1, results, segments });
        keep({ name: "long.wav", query: {}, channels: 1, voiceNames: 0, stream });
    }"""
    visit(page, daemon.url, "recording")
    page.evaluate(keep, [LONGEST_HOURS * 36_000, 1])
    page.reload()
    expect(verdict(page, "language")).to_have_text("Spanish")
    wait_for(lambda: timeline_pixels(page, "[data-key=language] .verdict") > 400, "an unbroken curve")
    page.evaluate(keep, [1, 12_000_000])
    page.reload()
    expect(page.locator(".reloaded")).to_contain_text("too large for the browser to keep")
