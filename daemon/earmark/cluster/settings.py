"""The `[cluster]` table."""

from pydantic import Field, SecretStr

from earmark.common.settings import CommaSeparated, Folder, Section


class ClusterSettings(Section, frozen=True):
    nats: CommaSeparated[tuple[SecretStr, ...]] = ()
    name: str = Field("earmark", pattern=r"^[A-Za-z0-9_-]{1,32}$")
    copies: int = Field(1, ge=1, le=5)
    ca_file: Folder | None = None
