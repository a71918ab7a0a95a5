"""/admin: every key and its usage, for the operator's own programs. It has a key of its own."""

import hmac
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from flask import Blueprint, Response, request
from marshmallow import RAISE, ValidationError, fields, validate
from werkzeug.exceptions import Unauthorized

from tokentell.accounts.accounts import Accounts
from tokentell.accounts.policy import (
    MOST_RATE,
    model_ids,
    read_dollars,
    read_expiry,
    read_name,
    read_signed_dollars,
)
from tokentell.conversation import Json
from tokentell.errors import InvalidRequest
from tokentell.formats.json_text import parse_json
from tokentell.formats.node import Node
from tokentell.formats.request import BodySchema
from tokentell.models.catalogue import Catalogue
from tokentell.web.auth import offered_keys
from tokentell.web.body import json_body, json_reply
from tokentell.web.usage import usage_report

NAME = "admin"

_LONGEST_IDEMPOTENCY_KEY = 200
_NOT_EMPTY = validate.Length(min=1, error="Must not be empty.")


class _Typed(fields.Field[Any]):
    """A value that is read as the command reads it. An amount may also be a JSON number."""

    def __init__(self, read: Callable[[str], object], **options: Any) -> None:
        super().__init__(**options)
        self._read = read

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if type(value) in (int, float) and str(self.data_key).endswith("_usd"):
            value = f"{Decimal(str(value)):f}"
        try:
            if type(value) is not str:
                raise ValueError("Not a string.")
            return self._read(value)
        except ValueError as error:
            raise ValidationError(str(error)) from None


class _Strict(BodySchema[Json]):
    """An unknown field is refused, since a misspelt limit would leave a key without it."""

    class Meta:
        unknown = RAISE

    def read_fields(self, body: Node) -> Json:
        values: Json = self.load(body.fields)
        return values


class _Change(_Strict):
    name = _Typed(read_name, validate=_NOT_EMPTY)
    models = fields.List(
        fields.String(), allow_none=True, validate=validate.Length(min=1, error="Give ids, or null for all.")
    )
    expires_at = _Typed(read_expiry, allow_none=True)
    monthly_budget_nanodollars = _Typed(read_dollars, data_key="monthly_budget_usd", allow_none=True)
    requests_per_minute = fields.Integer(strict=True, allow_none=True, validate=validate.Range(1, MOST_RATE))


class _Creation(_Change):
    name = _Typed(read_name, validate=_NOT_EMPTY, required=True)
    credit = _Typed(read_dollars, data_key="credit_usd", allow_none=True)


class _Credit(_Strict):
    amount = _Typed(read_signed_dollars, data_key="amount_usd", required=True)


def blueprint(accounts: Accounts, catalogue: Catalogue, admin_key: str) -> Blueprint:
    routes, keys = Blueprint(NAME, __name__, url_prefix="/admin"), accounts.keys

    def read(schema: _Strict) -> Json:
        values = schema.read(parse_json(json_body()))
        return values | {"models": model_ids(catalogue, values["models"])} if values.get("models") else values

    def record(handle: str, status: int = 200, **more: str) -> Response:
        return json_reply(keys.find(handle).as_json() | more, status)

    @routes.before_request
    def check_key() -> None:
        if not any(hmac.compare_digest(key.encode(), admin_key.encode()) for key in offered_keys()):
            raise Unauthorized(
                "send the admin key as `Authorization: Bearer KEY`; no other key is taken here"
            )

    @routes.after_request
    def keep_out_of_caches(response: Response) -> Response:
        response.headers["Cache-Control"] = "no-store"
        return response

    @routes.post("/keys")
    def create() -> Response:
        key = keys.create(**read(_Creation()))
        return record(key, 201, key=key)

    @routes.get("/keys")
    def list_keys() -> Response:
        return json_reply({"object": "list", "data": [own.as_json() for own in keys.records()]})

    @routes.get("/keys/<handle>")
    def get(handle: str) -> Response:
        return record(handle)

    @routes.patch("/keys/<handle>")
    def change(handle: str) -> Response:
        values = read(_Change())
        keys.change(key_id := keys.find(handle).id, **values)
        return record(key_id)

    @routes.post("/keys/<handle>/credit")
    def credit(handle: str) -> Response:
        amount, idempotency_key = read(_Credit())["amount"], request.headers.get("Idempotency-Key", "")
        if not 0 < len(idempotency_key) <= _LONGEST_IDEMPOTENCY_KEY:
            raise InvalidRequest(
                f"send an `Idempotency-Key` header of up to {_LONGEST_IDEMPOTENCY_KEY} characters, and the "
                "same one on a retry, so that the credit is applied once"
            )
        keys.credit(key_id := keys.find(handle).id, amount, idempotency_key)
        return record(key_id)

    @routes.post("/keys/<handle>/rotate")
    def rotate(handle: str) -> Response:
        key = keys.rotate(keys.find(handle).id)
        return record(key, key=key)

    @routes.post("/keys/<handle>/revoke")
    def revoke(handle: str) -> Response:
        keys.revoke(key_id := keys.find(handle).id)
        return record(key_id)

    @routes.get("/usage")
    def usage() -> Response:
        return json_reply(usage_report(accounts, catalogue, key_id=None))

    return routes
