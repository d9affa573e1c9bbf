"""What can be set, by option or by GRIDHELM_* variable."""

from pathlib import Path

import sqlalchemy as sa
from platformdirs.unix import Unix
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from gridhelm.errors import InputError
from gridhelm.runtime.default_database import default_database, move_out_of_registry
from gridhelm.storage.database import parse_url, sqlite_url
from gridhelm.storage.store import Store, spool_path


def _user_data_dir() -> Path:
    """The same place on every system: a spool that waits there must be found after an upgrade."""
    return Unix("gridhelm").user_data_path


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GRIDHELM_", env_ignore_empty=True, frozen=True)

    registry: Path | None = None
    """None serves the bundled demo."""
    database_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=_user_data_dir)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_keys: SecretStr = SecretStr("")
    deadline_s: float = Field(1.0, ge=0.01, le=600)
    max_in_flight: int = Field(200, ge=1)
    workers: int = Field(1, ge=1, le=256)
    """One by default: only then does each call see the one just before it, however soon it follows."""
    clock_tolerance_s: float = Field(300, ge=0)

    @property
    def database(self) -> sa.URL:
        if self.database_url:
            return parse_url(self.database_url.get_secret_value())
        if self.registry:
            return sqlite_url(default_database(self.registry, self.data_dir))
        return sqlite_url(self.data_dir / "demo.db")

    @property
    def spool_file(self) -> Path:
        return spool_path(self.database, self.data_dir)

    def open_store(self) -> Store:
        """For `serve`. No other command moves the database: it may run as a user with another data folder."""
        if self.registry and not self.database_url:
            move_out_of_registry(self.registry, self.data_dir)
        return Store(self.database, self.spool_file)


def load_settings(**options: object) -> Settings:
    """An option that is not None wins over its variable."""
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        faults = (
            f"{fault['loc'][0]} (GRIDHELM_{str(fault['loc'][0]).upper()}): {fault['msg']}"
            for fault in error.errors()
        )
        raise InputError("\n".join(faults)) from None
