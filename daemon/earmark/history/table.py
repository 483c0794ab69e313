"""Calls as rows of a CSV file."""

import json

from earmark.common.spreadsheet import csv_header, csv_line
from earmark.history.calls import Call

HEADER = csv_header(*Call.model_fields)


def csv_row(call: Call) -> str:
    """Its time is in UTC, in the one form that every spreadsheet takes for a time."""
    own = {
        "metadata": json.dumps(call.metadata, ensure_ascii=False),
        "started_at": f"{call.started_at:%Y-%m-%d %H:%M:%S}",
    }
    return csv_line(*(call.model_dump(mode="json", include={*Call.model_fields}) | own).values())
