"""The settings, once they are read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from tokentell.errors import SettingsError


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


@dataclass(frozen=True)
class Settings:
    data_dir: Path = field(default_factory=lambda: platformdirs.user_data_path("tokentell"))
    models_dir: Path | None = None
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    models: Mapping[str, ModelSettings] = field(default_factory=dict)


def checked_folder(setting: str, value: str, base: Path = Path(), *, may_be_new: bool = False) -> Path:
    path = (base / os.path.expanduser(value)).resolve()  # noqa: PTH111 (pathlib raises on ~nobody)
    if not path.is_dir() and (path.exists() or not may_be_new):
        raise SettingsError(f"{setting}: {path} is not a folder")
    return path
