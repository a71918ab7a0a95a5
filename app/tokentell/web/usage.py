"""GET /v1/usage: the caller's own rows of the usage log, and their sums."""

from flask import Blueprint, Response, request
from marshmallow import Schema, ValidationError, fields, validate

from tokentell.accounts.accounts import Accounts
from tokentell.accounts.usage import GROUPS, OPERATORS_COLUMNS, Selection, totals
from tokentell.conversation import Json
from tokentell.errors import InvalidRequest
from tokentell.models.catalogue import Catalogue
from tokentell.web.auth import caller_identity
from tokentell.web.body import json_reply

_NO_NUL = validate.Regexp(r"[^\0]*\Z", error="Must not hold a NUL.")  # PostgreSQL has no such text


class _Query(Schema):
    """An unknown parameter is refused, since a misspelt filter would give the wrong sums."""

    takes = "from and to (as YYYY-MM-DD), model, limit and after"

    first_day = fields.Date("%Y-%m-%d", data_key="from", load_default=None)
    last_day = fields.Date("%Y-%m-%d", data_key="to", load_default=None)
    model = fields.String(validate=_NO_NUL, load_default="")
    limit = fields.Integer(validate=validate.Range(1, 1_000), load_default=100)
    after = fields.String(validate=_NO_NUL, load_default=None)


class _OperatorsQuery(_Query):
    takes = f"key, {_Query.takes}"

    key = fields.String()


def blueprint(accounts: Accounts, catalogue: Catalogue) -> Blueprint:
    routes = Blueprint("usage", __name__)

    @routes.get("/v1/usage")
    def usage() -> Response:
        return json_reply(usage_report(accounts, catalogue, caller_identity().key_id))

    return routes


def usage_report(accounts: Accounts, catalogue: Catalogue, key_id: str | None) -> Json:
    """The page and the sums that the request's query selects: one key's, or with no key the operator's."""
    query, hidden = _read(_Query() if key_id else _OperatorsQuery()), OPERATORS_COLUMNS if key_id else ()
    groups = ["date", "model", "miss_cause", *([] if key_id else ["key"])]
    key_id = accounts.any_key_id(query["key"]) if "key" in query else key_id
    selection = Selection(key_id, catalogue.published(query["model"]), query["first_day"], query["last_day"])

    def shown(rows: list[Json]) -> list[Json]:
        return [{name: value for name, value in row.items() if name not in hidden} for row in rows]

    found = accounts.usage.page(selection, query["limit"] + 1, query["after"])
    rows, sums = found[: query["limit"]], {by: accounts.usage.sums(selection, GROUPS[by]) for by in groups}
    return {
        "object": "list",
        "data": shown(rows),
        "has_more": len(found) > len(rows),
        "last_id": rows[-1]["request_id"] if rows else None,
        "totals": shown([totals(sums["date"])])[0],
        **{f"by_{by}": shown(own) for by, own in sums.items()},
    }


def _read(schema: _Query) -> Json:
    for name in request.args:
        if len(request.args.getlist(name)) > 1:
            raise InvalidRequest(f"the parameter `{name}` is given more than once")
    try:
        query: Json = schema.load(request.args)
    except ValidationError as error:
        name, faults = next(iter(error.normalized_messages().items()))
        raise InvalidRequest(f"the parameter `{name}`: {faults[0]} This call takes {schema.takes}.") from None
    return query
