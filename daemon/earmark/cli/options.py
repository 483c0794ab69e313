"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Config = Annotated[Path | None, Parameter(help="A settings file. By default ./config.toml, or the user's.")]
Languages = Annotated[str | None, Parameter(help="Candidate languages, such as en,es,fr. By default, any.")]
