"""/admin, and the command that does the same."""

import json
from dataclasses import replace

import pytest

from processes import SERVE, environment, tokentell
from support import ADMIN_KEY, DEEPSEEK, client_of, on_both_databases
from tokentell import InvalidRequest
from tokentell.accounts.identity import key_id


@pytest.fixture
def overrides():
    return {"admin_key": ADMIN_KEY}


@pytest.fixture
def admin(gateway):
    def call(method, path, body=None, key=ADMIN_KEY, **headers):
        headers |= {"Authorization": f"Bearer {key}"}
        return gateway.client.open(f"/admin/{path}", method=method, json=body, headers=headers)

    return call


@on_both_databases
def test_a_key_from_creation_to_revocation(admin, gateway):
    body = {"name": " ann ", "models": [DEEPSEEK.lower()], "credit_usd": 0.1, "monthly_budget_usd": "$20"}
    created = admin("POST", "keys", body | {"expires_at": "2099-01-01"})
    record = created.json
    assert (created.status_code, created.headers["Cache-Control"]) == (201, "no-store")
    assert gateway.post(key=(key := record.pop("key"))).status_code == 200
    assert record.items() >= {"id": key_id(key), "name": "ann", "models": [DEEPSEEK]}.items()
    assert record.items() >= {"balance_nanodollars": 10**8, "expires_at": "2099-01-01T00:00:00Z"}.items()
    assert admin("POST", "keys", body).status_code == 409

    changed = admin("PATCH", "keys/ann", {"name": "anna", "models": None, "requests_per_minute": 7}).json
    assert changed.items() >= {"models": None, "requests_per_minute": 7, "monthly_budget_usd": 20}.items()
    for _ in range(2):
        credited = admin("POST", "keys/anna/credit", {"amount_usd": 1e-9}, **{"Idempotency-Key": "a"}).json
        assert credited["balance_nanodollars"] == changed["balance_nanodollars"] + 1
    rotated = admin("POST", f"keys/{record['id']}/rotate").json
    assert gateway.post(key=rotated["key"]).status_code == 200
    assert admin("POST", "keys/anna/revoke").json["status"] == "revoked"
    assert admin("GET", "keys").json["data"] == [admin("GET", "keys/anna").json]
    assert "tt_" not in admin("GET", "keys").text
    assert admin("POST", "keys/anna/rotate").status_code == 409
    assert admin("GET", "keys/no%00body").status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 422, "name: Missing"),
        ({"name": " "}, 422, "name: Must not be empty"),
        ({"name": "a\0"}, 422, "no NUL"),
        ({"name": "a", "model": [DEEPSEEK]}, 422, "model: Unknown field"),
        ({"name": "a", "models": []}, 422, "null for all"),
        ({"name": "a", "models": [DEEPSEEK[:-1]]}, 400, f"Did you mean {DEEPSEEK}?"),
        ({"name": "a", "credit_usd": -1}, 422, "credit_usd: it cannot be negative"),
        ({"name": "a", "monthly_budget_usd": True}, 422, "monthly_budget_usd"),
        ({"name": "a", "monthly_budget_usd": 1e300}, 422, "nine digits"),
        ({"name": "a", "expires_at": 1800000000}, 422, "expires_at"),
        ([], 422, "Not an object"),
    ],
)
def test_a_wrong_body_is_named_and_makes_no_key(admin, body, status, words):
    refusal = admin("POST", "keys", body)
    assert refusal.status_code == status
    assert words in refusal.json["error"]["message"]
    assert admin("GET", "keys").json["data"] == []


def test_an_empty_idempotency_key_credits_nothing(accounts):
    own = accounts.keys.find(accounts.keys.create("", credit=1)).id
    with pytest.raises(InvalidRequest, match="idempotency key is empty"):
        accounts.keys.credit(own, 5, "")
    assert accounts.keys.find(own).balance_nanodollars == 1


def test_a_credit_needs_an_idempotency_key(admin):
    admin("POST", "keys", {"name": "ann"})
    assert "Idempotency-Key" in admin("POST", "keys/ann/credit", {"amount_usd": 5}).json["error"]["message"]
    assert admin("GET", "keys/ann").json["balance_usd"] is None


@on_both_databases
def test_usage_across_keys(admin, gateway):
    key = admin("POST", "keys", {"name": "ann"}).json["key"]
    for own in key, key, "secret":
        gateway.post(key=own)
    everyone, ann = admin("GET", "usage").json, admin("GET", "usage?key=ann").json
    assert {own["key_name"]: own["requests"] for own in everyone["by_key"]} == {"ann": 2, None: 1}
    assert [row["key_name"] for row in ann["data"]] == ["ann", "ann"]
    assert admin("GET", f"usage?after={everyone['data'][1]['request_id']}").json["data"] == ann["data"][1:]
    assert admin("GET", "usage?key=").status_code == 404
    assert gateway.client.get("/v1/usage?key=ann").status_code == 400


def test_only_the_admin_key_opens_it_and_it_opens_nothing_else(admin, gateway, accounts):
    rules = [rule for rule in gateway.client.application.url_map.iter_rules() if "/admin" in rule.rule]
    assert len(rules) == 8
    for key in "secret", accounts.keys.create("ann"), "", ADMIN_KEY[:-1], "é":
        for rule in rules:
            (method,) = rule.methods - {"HEAD", "OPTIONS"}
            path = rule.rule.removeprefix("/admin/").replace("<handle>", "ann")
            assert admin(method, path, {"name": "bob"}, key).status_code == 401
    assert gateway.post(key=ADMIN_KEY).status_code == 401


def test_it_is_off_by_default(catalogue, settings, accounts):
    assert (
        client_of(catalogue, replace(settings, admin_key=None), accounts).get("/admin/keys").status_code
        == 404
    )


@pytest.mark.parametrize(("key", "words"), [("hunter2", "at least 24"), (ADMIN_KEY, "also a caller's key")])
def test_a_weak_admin_key_stops_the_start(tmp_path, key, words):
    outcome = tokentell(
        environment(tmp_path, TOKENTELL_ADMIN_KEY=key, TOKENTELL_API_KEYS=ADMIN_KEY), *SERVE[1:]
    )
    assert outcome.returncode == 1
    assert words in outcome.stderr
    assert key not in outcome.stderr


def test_the_command_gives_the_same_records(admin, tmp_path):
    def keys(*arguments):
        outcome = tokentell(environment(tmp_path), "keys", *arguments, "--json")
        return json.loads(outcome.stdout) if outcome.returncode == 0 else outcome.stderr

    created = keys("create", "ann", "--models", f"{DEEPSEEK.lower()}, ", "--budget", "$5", "--expires", "30d")
    assert created.pop("key")
    assert created == admin("GET", "keys/ann").json
    assert (created["models"], created["monthly_budget_usd"]) == ([DEEPSEEK], 5)
    changed = keys("change", "ANN", "--models", "All", "--expires", "never")
    assert changed == created | {"models": None, "expires_at": None}
    assert "more than once" in keys("change", "ann", "--models", DEEPSEEK, "--models", "all")
    assert [keys("credit", "ann", "2", "--idempotency-key", "a")["balance_usd"] for _ in range(2)] == [2, 2]
    assert keys("revoke", keys("rotate", "ann")["key"]) == admin("GET", "keys/ann").json
