"""The settings, once they are read."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import platformdirs

from tokentell.errors import SettingsError
from tokentell.options import EngineType

REPOSITORY = re.compile(r"(\w+([.-]\w+)*/)?\w+([.-]\w+)*\Z")


@dataclass(frozen=True)
class ModelSettings:
    enabled: bool = True
    aliases: list[str] = field(default_factory=list)
    like: str | None = None
    repository: str | None = None
    revision: str | None = None
    folder: Path | None = None
    context_window: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    vision: bool | None = None
    closed: bool = False
    engine_url: str | None = None
    engine_type: EngineType | None = None  # None: what the engine says that it is
    engine_model: str | None = None
    engine_key: str | None = field(default=None, repr=False)
    engine_timeout: float = 600
    input_price: Decimal | None = None  # dollars a million tokens
    output_price: Decimal | None = None
    max_output_tokens: int = 32_768
    cache_block_tokens: int = 1_568


@dataclass(frozen=True)
class Settings:
    data_dir: Path = field(default_factory=lambda: platformdirs.user_data_path("tokentell"))
    models_dir: Path | None = None
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    cache_seconds: int = 3_600
    cache_blocks: int = 1_000_000
    store_responses: bool = True
    stored_response_seconds: int = 86_400
    stored_response_bytes: int = 256 << 20
    heartbeat_seconds: float = 10
    caller_timeout: float = 30
    private_image_links: bool = False
    database_url: str | None = field(default=None, repr=False)
    requests_per_minute: int = 120
    admin_key: str | None = field(default=None, repr=False)
    metrics_token: str | None = field(default=None, repr=False)


def checked_folder(setting: str, value: str, base: Path = Path(), *, may_be_new: bool = False) -> Path:
    path = (base / os.path.expanduser(value)).resolve()  # noqa: PTH111 (pathlib raises on ~nobody)
    if not path.is_dir() and (path.exists() or not may_be_new):
        raise SettingsError(f"{setting}: {path} is not a folder")
    return path
