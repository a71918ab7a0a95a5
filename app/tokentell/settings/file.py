"""The TOML file."""

import re
import tomllib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

from marshmallow import Schema, ValidationError, fields, pre_load, validate, validates_schema

from tokentell.errors import SettingsError
from tokentell.options import EngineType
from tokentell.settings.values import REPOSITORY, ModelSettings, checked_folder

_SEVERAL_ADDRESSES = re.compile(r"://.*://|\S[,;]\s*\S|/v1/?\s+\S", re.DOTALL)


def _text(**options: Any) -> fields.String:
    return fields.String(validate=validate.Regexp(r"\S", error="Must not be empty."), **options)


def _positive_integer() -> fields.Integer:
    return fields.Integer(strict=True, validate=validate.Range(min=1, max=10**9))


def _seconds() -> fields.Float:
    return fields.Float(validate=validate.Range(min=0, max=86_400, min_inclusive=False))


def _check_price(price: Decimal) -> None:
    if not 0 <= price <= 1_000_000 or price * 1000 % 1:
        raise ValidationError("Give dollars a million tokens, from 0 up, with at most three decimals.")


class _Table(Schema):
    error_messages = {"type": "Not a table.", "unknown": "No such setting."}  # noqa: RUF012


class _ModelTable(_Table):
    enabled = fields.Boolean()
    aliases = fields.List(_text())
    like = _text()
    repository = fields.String(
        validate=validate.Regexp(REPOSITORY, error="Not a hub repository id, as in owner/name.")
    )
    revision = _text()
    folder = _text()
    context_window = _positive_integer()
    options = fields.Dict()
    vision = fields.Boolean()
    closed = fields.Boolean()
    engine_url = fields.String(
        validate=validate.Regexp(
            r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/[!-~]*)?/v1/?\Z",
            error="Not an http(s) URL that ends in /v1, as in http://127.0.0.1:8001/v1.",
        )
    )
    engine_type = fields.String(validate=validate.OneOf(get_args(EngineType)))
    engine_model = _text()
    engine_key = fields.String(validate=validate.Regexp(r"[!-~]+\Z", error="Not ASCII without spaces."))
    engine_timeout = _seconds()
    input_price = fields.Decimal(validate=_check_price)
    output_price = fields.Decimal(validate=_check_price)
    max_output_tokens = _positive_integer()
    cache_block_tokens = _positive_integer()

    @pre_load
    def _refuse_replicas(self, table: Any, **_: Any) -> Any:
        url = table.get("engine_url") if isinstance(table, dict) else None
        if (isinstance(url, list) and len(url) > 1) or _SEVERAL_ADDRESSES.search(str(url)):
            raise ValidationError(
                "Give one address. For several replicas, put a router in front of them and give its address: "
                "see docs/replicas.md.",
                "engine_url",
            )
        return table

    @validates_schema
    def _check_engine(self, values: dict[str, Any], **_: Any) -> None:
        if values.keys() & {"engine_url", "input_price", "output_price"}:
            for name in sorted({"input_price", "output_price"} - values.keys()):
                raise ValidationError("A model with an engine needs both prices; write 0 for free.", name)
        if values.keys() & {"engine_model", "engine_key", "closed"} and "engine_url" not in values:
            raise ValidationError("Missing, though the model has other settings for an engine.", "engine_url")


class _File(_Table):
    data_dir = _text()
    models_dir = _text()
    models = fields.Dict()
    cache_seconds = _positive_integer()
    cache_blocks = _positive_integer()
    store_responses = fields.Boolean()
    stored_response_seconds = _positive_integer()
    stored_response_bytes = fields.Integer(strict=True, validate=validate.Range(min=1, max=10**15))
    heartbeat_seconds = _seconds()
    caller_timeout = _seconds()
    private_image_links = fields.Boolean()
    database_url = _text()
    requests_per_minute = _positive_integer()
    metrics_token = _text()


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
