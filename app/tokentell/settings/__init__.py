"""The operator's settings: one TOML file, and the environment, which wins."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path

from tokentell.errors import SettingsError
from tokentell.settings.values import ModelSettings, Settings, checked_folder

__all__ = ["ModelSettings", "Settings", "load_settings"]

_SHORTEST_ADMIN_KEY = 24
_VARIABLES = [
    f"TOKENTELL_{name}"
    for name in ("CONFIG", "DATA_DIR", "DATABASE_URL", "MODELS_DIR", "API_KEYS", "ADMIN_KEY", "METRICS_TOKEN")
]


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    _refuse_misspelt_variables(environ)
    values = {}
    if path := environ.get("TOKENTELL_CONFIG"):
        from tokentell.settings.file import read_file  # marshmallow is slow to import

        values = read_file(Path(path))
    if data_dir := environ.get("TOKENTELL_DATA_DIR"):
        values["data_dir"] = checked_folder("TOKENTELL_DATA_DIR", data_dir, may_be_new=True)
    if models_dir := environ.get("TOKENTELL_MODELS_DIR"):
        values["models_dir"] = checked_folder("TOKENTELL_MODELS_DIR", models_dir)
    for name in "database_url", "metrics_token":
        if value := environ.get(f"TOKENTELL_{name.upper()}", "").strip():
            values[name] = value
    if admin_key := environ.get("TOKENTELL_ADMIN_KEY", "").strip():
        values["admin_key"] = _checked_admin_key(admin_key)
    keys = (key.strip() for key in environ.get("TOKENTELL_API_KEYS", "").split(","))
    return Settings(**values, api_keys=tuple(filter(None, keys)))


def _checked_admin_key(key: str) -> str:
    if len(key) < _SHORTEST_ADMIN_KEY or not key.isascii():
        raise SettingsError(
            f"TOKENTELL_ADMIN_KEY: give at least {_SHORTEST_ADMIN_KEY} random ASCII characters, "
            "such as `openssl rand -hex 24` prints"
        )
    return key


def _refuse_misspelt_variables(environ: Mapping[str, str]) -> None:
    """Refuse a variable whose name is nearly one of ours.

    Only near misses count, since Kubernetes sets TOKENTELL_PORT and the like for a service of this name.
    """
    for name in environ:
        if name.startswith("TOKENTELL_") and name not in _VARIABLES and name != "TOKENTELL_API_KEY":
            for meant in difflib.get_close_matches(name, _VARIABLES, 1, 0.92):
                raise SettingsError(f"{name}: no such setting. Did you mean {meant}?")
