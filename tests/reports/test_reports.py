import csv
import io
import re
from html.parser import HTMLParser

import pytest
from wcwidth import wcswidth

from earmark.engine.offline import Party
from earmark.events import End, Result, Segment, Start, Status, Transcript, Update, Word
from earmark.reports.formats import REPORTS
from earmark.reports.html import Envelope
from earmark.reports.text import TableReport
from earmark.reports.wording import clock

CALL = End(
    time=75,
    speech_seconds=60,
    results={
        "language": Result(top="es", probs={"es": 0.7, "en": 0.25, "other": 0.05}),
        "gender": Result(top="female", probs={"female": 0.9, "male": 0.1}),
        "age": None,
    },
    segments=[
        Segment(start=0.3, end=50.1, language="es", speaker="unknown-1"),
        Segment(start=52, end=70, language="en", speaker="front desk"),
        Segment(start=74, end=74.4, language=None, speaker="unknown-1"),
    ],
    languages={"es": 0.75, "en": 0.25},
    mixed=True,
)
SILENCE = End(time=2, speech_seconds=0, results=dict.fromkeys(CALL.results), segments=[], languages={}, mixed=False)


def written(report, ends, *between):
    start = Start(source="file", metadata={}, candidates=[])
    texts = [report.add(party, event) for party, end in ends.items() for event in (start, *between, end)]
    return "".join(texts) + report.finish()


def csv_rows(ends, *between, report=None):
    text = written(report or REPORTS["csv"](), ends, *between)
    assert text.rindex("\ufeff") == 0
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_csv_has_a_row_for_each_segment_and_for_each_silent_file():
    rows = [",".join(row.values()) for row in csv_rows({Party("a.wav", 2): CALL, Party("b.wav"): SILENCE})]
    assert rows == [
        "a.wav,2,0.3,50.1,unknown-1,es,es,0.7,female,0.9,,,,,,,,",
        "a.wav,2,52.0,70.0,front desk,en,es,0.7,female,0.9,,,,,,,,",
        "a.wav,2,74.0,74.4,unknown-1,,es,0.7,female,0.9,,,,,,,,",
        "b.wav,,,,,,,,,,,,,,,,,",
    ]


@pytest.mark.parametrize("name", ["=1+1", "+4420.wav", "-2", "@a", " =1"])
def test_in_csv_a_name_is_never_a_formula(name):
    assert csv_rows({Party(name): SILENCE})[0]["file"] == f"'{name}"


@pytest.mark.parametrize(
    ("name", "cell"), [("a;=1", "a;'=1"), ("a\t=1", "a?=1"), ("a\n=1", "a?=1"), ("\ta", "?a"), ("\u200f=1", "'=1")]
)
def test_in_csv_no_formula_follows_a_separator_or_an_invisible_character(name, cell):
    assert csv_rows({Party(name): SILENCE})[0]["file"] == cell


def test_in_csv_a_name_is_one_cell():
    assert csv_rows({Party('ñ, "b"\r\n.wav'): SILENCE})[0]["file"] == 'ñ, "b"??.wav'


def test_csv_has_failures_and_warnings_under_the_header_of_the_first_results():
    report, warning = REPORTS["csv"](), Status(code="damaged-audio", message="is damaged")
    report.note_failure("a.wav: is empty", "a.wav")
    report.note_failure("passed over notes.txt: is not a recording")
    heard = SILENCE.model_copy(update={"results": SILENCE.results | {"bird": None}})
    rows = csv_rows({Party("b.wav"): heard}, warning, report=report)
    cells = [(row["file"], row["overall_bird"], row["warning"], row["error"]) for row in rows]
    assert cells == [("a.wav", "", "", "is empty"), ("b.wav", "", "is damaged", "")]


def test_csv_has_a_failure_when_nothing_else_was_read():
    report = REPORTS["csv"]()
    report.note_failure("a.wav: is empty", "a.wav")
    assert [(row["file"], row["error"]) for row in csv_rows({}, report=report)] == [("a.wav", "is empty")]


@pytest.mark.parametrize("report", [TableReport, REPORTS["csv"], REPORTS["html"], REPORTS["rttm"]])
def test_a_name_keeps_its_joiners_and_loses_its_controls(report):
    text = written(report(), {Party("تماس\u200cها👩\u200d💻\u202e\x1b\x9b.wav"): CALL})  # noqa: RUF001
    assert "تماس\u200cها👩\u200d💻??" in text  # noqa: RUF001
    assert not {*"\u202e\x1b\x9b"} & {*text}


def test_a_users_model_is_in_each_report_even_without_speech():
    heard = {"bird": Result(top="=wren", probs={"=wren": 0.8, "owl": 0.2})}
    ends = {Party("a.wav"): SILENCE.model_copy(update={"results": SILENCE.results | heard})}
    assert [(row["overall_bird"], row["overall_bird_probability"]) for row in csv_rows(ends)] == [("'=wren", "0.8")]
    assert [line[:9] for line in written(TableReport(), ends).splitlines()] == ["BIRD     ", "=wren 80%"]
    assert "=wren80%" in Page(written(REPORTS["html"](), ends)).text


def test_rttm_has_ten_fields_and_a_name_for_each_person():
    lines = written(REPORTS["rttm"](), {Party("in/my call.wav"): CALL, Party("b.wav", 2): CALL}).splitlines()
    assert lines[1] == "SPEAKER my_call 1 52.000 18.000 <NA> <NA> front_desk <NA> <NA>"
    assert lines[3] == "SPEAKER b 2 0.300 49.800 <NA> <NA> channel-2.unknown-1 <NA> <NA>"


def test_the_table_shows_a_mixture():
    row = written(TableReport(), {Party("a.wav", 1): CALL}).splitlines()[1]
    cells = ["Spanish 70%", "female 90%", "-", "2", "1:15.0", "a.wav, channel 1", "(es 75%, en 25%)"]
    assert re.split("  +", row) == cells


def test_html_shows_every_class_and_segment_and_loads_nothing():
    update = Update(speech=1, speech_seconds=1, level=-20, results={}, mixed=False)
    html = written(REPORTS["html"](), {Party("a.wav"): CALL, Party("b.wav"): SILENCE}, update)
    page = Page(html)
    for text in (
        "Spanish70%",
        "English25%",
        "other5%",
        "male10%",
        "0:52.01:10.0front desknot sureEnglish",
        "no speech",
    ):
        assert text in page.text
    assert {value for name, value in page.attributes if name in ("src", "href")} == {"#recording-1", "#recording-2"}
    assert "url(" not in html


def test_in_html_names_stay_text():
    name = '"><script>alert(1)</script>'
    call = CALL.model_copy(update={"segments": [Segment(start=0, end=1, language="es", speaker=name)]})
    report = REPORTS["html"]()
    report.note_failure(f"failed {name}")
    page = Page(written(report, {Party(name): call}, Status(code="damaged-audio", message=f"warned {name}")))
    assert "script" not in page.tags
    assert f"failed {name}" in page.text
    assert f"warned {name}" in page.text


def test_the_envelope_of_three_hours_is_small_and_keeps_a_peak_in_its_place():
    envelope = Envelope()
    for hop in range(108_000):
        envelope.add(0 if hop == 81_000 else -100)
    assert 300 <= len(envelope.points) <= 600
    assert envelope.points.index(100) / len(envelope.points) == pytest.approx(0.75, abs=0.005)
    assert sum(envelope.points) == 100


@pytest.mark.parametrize(("seconds", "text"), [(0, "0:00.0"), (59.96, "1:00.0"), (3723.44, "1:02:03.4")])
def test_clock(seconds, text):
    assert clock(seconds) == text


HOSTILE = "=1 <b>&</b> --> {\\an8}"


def spoken(start, end, texts, speaker="A <i>", language="es"):
    each = (end - start) / len(texts)
    words = [Word(start=start + each * at, end=start + each * (at + 1), text=text) for at, text in enumerate(texts)]
    return Segment(start=start, end=end, speaker=speaker, language=language, text="".join(texts).strip(), words=words)


def ending(*segments):
    return CALL.model_copy(update={"segments": [*segments]})


def test_subtitles_are_in_order_short_and_free_of_markup():
    end = ending(spoken(0, 8, [" palabra"] * 20), spoken(3601.5, 3603, [HOSTILE]))
    live = Transcript(start=0, end=8, speaker="at the time", language="es", text="palabra", english="word")
    srt, vtt = (written(REPORTS[name](), {Party("a.wav"): end}, live) for name in ("srt", "vtt"))
    assert "at the time" not in vtt
    assert re.findall(r"(?m)^(\d)\n(\S+) --> (\S+)$", srt) == [
        ("1", "00:00:00,000", "00:00:04,000"),
        ("2", "00:00:00,000", "00:00:08,000"),
        ("3", "00:00:04,000", "00:00:08,000"),
        ("4", "01:00:01,500", "01:00:03,000"),
    ]
    assert (srt.count("-->"), "<" in srt, "{" in srt, max(map(len, srt.splitlines())) <= 42) == (4, False, False, True)
    assert vtt.startswith("WEBVTT\n\n00:00:00.000 --> 00:00:04.000\n<v A &lt;i&gt;>palabra")
    assert "=1 &lt;b&gt;&amp;&lt;/b&gt; --&gt;" in vtt


@pytest.mark.parametrize("grapheme", ["语", "น้ำ", "कि"])
def test_subtitles_wrap_by_width_and_never_within_a_grapheme(grapheme):
    srt = written(REPORTS["srt"](), {Party("a.wav"): ending(spoken(0, 5, [grapheme] * 100))})
    lines = [line for line in srt.splitlines() if not line.isascii()]
    assert 40 <= max(map(wcswidth, lines)) <= 42
    assert ({line.replace(grapheme, "") for line in lines}, "".join(lines)) == ({""}, grapheme * 100)


def test_a_cue_ends_with_its_sentence_unless_that_is_too_short_to_read():
    end = ending(spoken(0, 3, [" Sí.", " Muy", " bien.", " Hasta", " luego."]))
    assert written(REPORTS["srt"](), {Party("a.wav"): end}).splitlines()[2::4] == ["Sí. Muy bien.", "Hasta luego."]


def test_the_summary_has_one_row_for_each_recording():
    report, start = REPORTS["table"](), Start(source="file", metadata={}, candidates=[])
    left, right = Party("a.wav", 1), Party("a.wav", 2)
    events = [(left, start), (right, start), (left, Status(code="damaged-audio", message="is damaged"))]
    events += [(left, ending(spoken(0, 2, ["Hola."], "A"), spoken(3, 4, ["Vale."], "A")))]
    events += [(right, ending(spoken(2, 3, ["Yes?"], "A", "en"))), (Party("b.wav"), start)]
    text = "".join(report.add(*event) for event in events)
    report.note_failure("b.wav: is cut short", "b.wav")
    text += written(report, {Party("c.wav"): SILENCE, Party("d.wav"): ending(spoken(0, 1, ["=1"]))})
    call, failed, silent, formula = csv.DictReader(io.StringIO(text[1:]))
    assert call == {
        "file": "a.wav",
        "seconds": "75.0",
        "speech_seconds": "120.0",
        "voices": "2",
        "language": "es",
        "languages": "es 75%, en 25%",
        "text": "[channel-1.A] Hola. [channel-2.A] Yes? [channel-1.A] Vale.",
        "english": "",
        "warning": "is damaged",
        "error": "",
    }
    assert (failed["error"], silent["voices"], silent["warning"], formula["text"]) == ("is cut short", "0", "", "'=1")


def test_what_was_said_stays_text_in_every_report():
    segment = Segment(start=0, end=1, language="ar", speaker="A", text=HOSTILE, english="\x1b[2Jhello")
    ends = {Party("a.wav"): CALL.model_copy(update={"segments": [segment]})}
    assert csv_rows(ends)[0]["text"] == f"'{HOSTILE}"
    page = Page(written(REPORTS["html"](), ends))
    assert (HOSTILE in page.text, "b" in page.tags, ("dir", "auto") in page.attributes) == (True, False, True)
    table = written(TableReport(), ends)
    assert (f"A: {HOSTILE}" in table, "\x1b" in table) == (True, False)
