"""The operator's settings: one TOML file, and the environment, which wins."""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs
from marshmallow import Schema, ValidationError, fields, validate

from tokentell.errors import SettingsError

_VARIABLES = ("TOKENTELL_CONFIG", "TOKENTELL_DATA_DIR", "TOKENTELL_MODELS_DIR", "TOKENTELL_API_KEYS")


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


def _text(**options: Any) -> fields.String:
    return fields.String(validate=validate.Regexp(r"\S", error="Must not be empty."), **options)


class _Table(Schema):
    error_messages = {"type": "Not a table.", "unknown": "No such setting."}  # noqa: RUF012


class _ModelTable(_Table):
    enabled = fields.Boolean()
    aliases = fields.List(_text())
    like = _text()
    repository = fields.String(
        validate=validate.Regexp(
            r"(\w+([.-]\w+)*/)?\w+([.-]\w+)*\Z", error="Not a hub repository id, as in owner/name."
        )
    )
    revision = _text()
    folder = _text()
    context_window = fields.Integer(strict=True, validate=validate.Range(min=1))
    options = fields.Dict()


class _File(_Table):
    data_dir = _text()
    models_dir = _text()
    models = fields.Dict()


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    _refuse_misspelt_variables(environ)
    values = _read_file(Path(environ["TOKENTELL_CONFIG"])) if environ.get("TOKENTELL_CONFIG") else {}
    if data_dir := environ.get("TOKENTELL_DATA_DIR"):
        values["data_dir"] = _folder("TOKENTELL_DATA_DIR", data_dir, may_be_new=True)
    if models_dir := environ.get("TOKENTELL_MODELS_DIR"):
        values["models_dir"] = _folder("TOKENTELL_MODELS_DIR", models_dir)
    keys = (key.strip() for key in environ.get("TOKENTELL_API_KEYS", "").split(","))
    return Settings(**values, api_keys=tuple(filter(None, keys)))


def _read_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"TOKENTELL_CONFIG: cannot read {path} as TOML in UTF-8: {error}") from None
    base = path.parent
    values = _load(_File(), document, f"{path}: ")
    for name in values.keys() & {"data_dir", "models_dir"}:
        values[name] = _folder(f"{path}: {name}", values[name], base, may_be_new=name == "data_dir")
    models = values.get("models", {})
    for model_id, table in models.items():
        where = f'{path}: models."{model_id}".'
        model = _load(_ModelTable(), table, where)
        if "folder" in model:
            model["folder"] = _folder(f"{where}folder", model["folder"], base)
        models[model_id] = ModelSettings(**model)
    return values


def _load(schema: Schema, table: Any, where: str) -> dict[str, Any]:
    try:
        values: dict[str, Any] = schema.load(table)
    except ValidationError as error:
        raise SettingsError("\n".join(_faults(schema, table, error, where))) from None
    return values


def _faults(schema: Schema, table: Any, error: ValidationError, where: str) -> Iterator[str]:
    for name, faults in error.normalized_messages().items():
        if name == "_schema":
            yield f"{where.rstrip('.')}: {faults[0]}"
        elif name in schema.fields:
            yield f"{where}{name}: {(next(iter(faults.values())) if isinstance(faults, dict) else faults)[0]}"
        elif isinstance(table[name], dict) and isinstance(schema, _ModelTable):
            yield f"{where}{name}: {faults[0]} A model id that has a dot needs quotes around it."
        else:
            yield f"{where}{name}: {faults[0]} The settings here are: {', '.join(schema.fields)}."


def _folder(setting: str, value: str, base: Path = Path(), *, may_be_new: bool = False) -> Path:
    path = (base / os.path.expanduser(value)).resolve()  # noqa: PTH111 (pathlib raises on ~nobody)
    if not path.is_dir() and (path.exists() or not may_be_new):
        raise SettingsError(f"{setting}: {path} is not a folder")
    return path


def _refuse_misspelt_variables(environ: Mapping[str, str]) -> None:
    """Only near misses: Kubernetes sets TOKENTELL_PORT and the like for a service of this name."""
    for name in environ:
        if name.startswith("TOKENTELL_") and name not in _VARIABLES and name != "TOKENTELL_API_KEY":
            for meant in difflib.get_close_matches(name, _VARIABLES, 1, 0.92):
                raise SettingsError(f"{name}: no such setting. Did you mean {meant}?")
