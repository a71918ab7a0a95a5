"""The TOML file."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from marshmallow import Schema, ValidationError, fields, validate

from tokentell.errors import SettingsError
from tokentell.settings.values import ModelSettings, checked_folder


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


def read_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"TOKENTELL_CONFIG: cannot read {path} as TOML in UTF-8: {error}") from None
    base = path.parent
    values = _load(_File(), document, f"{path}: ")
    for name in values.keys() & {"data_dir", "models_dir"}:
        values[name] = checked_folder(f"{path}: {name}", values[name], base, may_be_new=name == "data_dir")
    models = values.get("models", {})
    for model_id, table in models.items():
        where = f'{path}: models."{model_id}".'
        model = _load(_ModelTable(), table, where)
        if "folder" in model:
            model["folder"] = checked_folder(f"{where}folder", model["folder"], base)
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
