"""The report for each format."""

from typing import Literal, TypeAlias

from earmark.reports.html import HtmlReport
from earmark.reports.report import Report
from earmark.reports.subtitles import SubRipReport, WebVttReport
from earmark.reports.summary import SummaryReport
from earmark.reports.text import CsvReport, EventsReport, JsonReport, RttmReport

Format: TypeAlias = Literal["json", "events", "csv", "table", "rttm", "html", "srt", "vtt"]

REPORTS: dict[Format, type[Report]] = {
    "json": JsonReport,
    "events": EventsReport,
    "csv": CsvReport,
    "table": SummaryReport,
    "rttm": RttmReport,
    "html": HtmlReport,
    "srt": SubRipReport,
    "vtt": WebVttReport,
}
