"""The environment variables that say where things are."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="AGENTTURN_", env_ignore_empty=True, str_strip_whitespace=True
    )

    task_queue: str = "agentturn"
    database_url: str = Field(default="sqlite:///.agentturn/journal.db", repr=False)
