"""Lines of CSV that a spreadsheet opens safely."""

import csv
import io
import re

from earmark.common.text import printable

_FORMULA = re.compile(r"^(?=\s*[=+\-@])|;(?=[ \"]*[=+\-@])")
"""What comes before one. A spreadsheet that expects another separator also begins a cell after that."""


def csv_header(*names: str) -> str:
    """A file's first line. Without the byte order mark, Excel does not read it as UTF-8."""
    return "\ufeff" + csv_line(*names)


def csv_line(*cells: object) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()


def _as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return _FORMULA.sub(lambda before: f"{before[0]}'", printable(cell))
