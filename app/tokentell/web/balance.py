"""GET /v1/balance: what the caller's key has left, and its rate limit."""

from flask import Blueprint, Response

from tokentell.accounts.ledger import Ledger
from tokentell.accounts.prices import money
from tokentell.conversation import Json
from tokentell.web.auth import caller_identity
from tokentell.web.body import json_reply


def blueprint(ledger: Ledger) -> Blueprint:
    routes = Blueprint("balance", __name__)

    @routes.get("/v1/balance")
    def balance() -> Response:
        account = ledger.account(key_id := caller_identity().key_id)
        reply: Json = {"object": "balance", "key_id": key_id, "prepaid": account.balance is not None}
        for name in "credit", "balance", "monthly_budget", "budget_left", "held":
            reply |= money(name, getattr(account, name))
        return json_reply(reply | {"requests_per_minute": account.requests_per_minute})

    return routes
