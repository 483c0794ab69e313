"""Calls as rows of a CSV file."""

import json

from earmark.history.calls import Call
from earmark.reports.text import csv_header, csv_line

HEADER = csv_header(*Call.model_fields)


def csv_row(call: Call) -> str:
    cells = call.model_dump(mode="json") | {"metadata": json.dumps(call.metadata, ensure_ascii=False)}
    return csv_line(*cells.values())
