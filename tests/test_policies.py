"""What a key may do: its models, its expiry and its monthly budget; and its rotation and name."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from engine import answer, delta
from gateway import PATHS
from support import DEEPSEEK, HELLO, on_both_databases, say
from tokentell.accounts.identity import KeyChecker, key_id
from tokentell.accounts.ledger import Call, EngineFigures
from tokentell.accounts.policy import read_expiry
from tokentell.accounts.prices import Prices
from tokentell.accounts.tables import api_keys, usage_log
from tokentell.errors import Conflict, InvalidRequest, UnknownKey
from tokentell.events import Usage

pytestmark = on_both_databases

PRO = "DeepSeek-V4-Pro-0813-3BIT-REAP"
INPUT, OUTPUT = 84 * 610, 2200
COST = INPUT + 5 * OUTPUT
NOW = datetime.now(UTC).replace(tzinfo=None)


def get(gateway, path, key):
    return gateway.client.get(path, headers={"Authorization": f"Bearer {key}"})


def test_a_key_sees_and_uses_only_its_models(gateway, accounts):
    key = accounts.keys.create("", models=[PRO])
    for format_name in PATHS:
        error = gateway.post(format_name, key=key).json["error"]
        assert error["type"] == "permission_error"
        assert error["message"] == f"this key may not use {DEEPSEEK}; it may use {PRO}"
    refusals = [
        gateway.post(key=key, path="/v1/tokenize", model=f"{DEEPSEEK.lower()}[1m]"),
        gateway.post("messages", key=key, path="/v1/messages/count_tokens"),
        gateway.inspect({"messages": HELLO}, key=key, model=PRO, models=[DEEPSEEK]),
        get(gateway, f"/v1/models/{DEEPSEEK}", key),
    ]
    assert [own.status_code for own in refusals] == [403] * 4
    assert gateway.engine.requests == []
    assert [own["id"] for own in get(gateway, "/v1/models", key).json["data"]] == [PRO]
    assert DEEPSEEK not in gateway.post(key=key, model=DEEPSEEK[:-1]).text
    assert gateway.post(key=key, model=PRO).status_code == 200
    assert gateway.post().status_code == 200


def test_a_key_stops_at_its_expiry(gateway, accounts):
    lasting = accounts.keys.create("", expires_at=NOW + timedelta(hours=1))
    over = accounts.keys.create("", expires_at=datetime(2026, 12, 1))
    assert gateway.post(key=lasting).status_code == 200
    refusal = gateway.post(key=over, path="/v1/tokenize")
    assert refusal.status_code == 401
    assert refusal.json["error"]["message"] == "This API key expired at 2026-12-01 00:00 UTC"
    accounts.keys.change(key_id(over), expires_at=None)
    assert KeyChecker(accounts.database).identify(over)


def test_a_budget_is_spent_and_begins_again_each_calendar_month(gateway, accounts):
    key = accounts.keys.create("", monthly_budget_nanodollars=2 * COST + 7)
    replies = [gateway.post(key=key) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 402]
    assert "has $0.000000007 left of its monthly budget" in replies[-1].text
    balance = get(gateway, "/v1/balance", key).json
    assert (balance["prepaid"], balance["budget_left_nanodollars"]) == (False, 7)
    first_of_month = datetime(NOW.year, NOW.month, 1)
    with accounts.database.writing("test") as (connection, _):
        for row, moment in zip(
            gateway.rows(), [first_of_month - timedelta(seconds=1), first_of_month], strict=True
        ):
            connection.execute(update(usage_log).where(usage_log.c.id == row.id), {"time": moment})
    assert accounts.keys.find(key).spent_this_month_nanodollars == COST
    assert [gateway.post(key=key).status_code for _ in range(2)] == [200, 402]


@pytest.mark.parametrize(("credit", "budget"), [(None, 600), (600, 900), (900, 600)])
def test_a_reply_is_capped_by_the_lesser_of_balance_and_budget(gateway, accounts, credit, budget):
    credit, budget = (tokens and INPUT + tokens * OUTPUT for tokens in (credit, budget))
    key = accounts.keys.create("", credit, monthly_budget_nanodollars=budget)
    gateway.engine.script = answer(*[delta(content=" jar")] * 600, output=600)
    assert gateway.post(key=key, max_tokens=1000).status_code == 200
    assert gateway.engine.last["max_tokens"] == 600
    record = accounts.keys.find(key)
    assert record.spent_this_month_nanodollars == INPUT + 600 * OUTPUT
    assert record.balance_nanodollars == (credit and credit - INPUT - 600 * OUTPUT)


def test_a_running_call_follows_a_lifted_budget_and_is_not_taken_from_a_later_credit(accounts):
    own = key_id(accounts.keys.create("", monthly_budget_nanodollars=1000))
    call, most = Call("a", own, "m", "/", Prices(0, 1)), Usage(0, 0, 1000, 0)
    accounts.ledger.admit(call, 0, most)
    accounts.keys.change(own, monthly_budget_nanodollars=None)
    assert accounts.ledger.extend(call, most, 256, 300) == 1000
    accounts.keys.credit(own, 5)
    accounts.ledger.settle(call, "completed", most, EngineFigures())
    assert accounts.ledger.account(own).balance == 5


def test_a_rotation_keeps_the_id_the_policy_the_balance_and_the_log(gateway, accounts):
    old, chat = (
        accounts.keys.create("ann", 10**9, models=[DEEPSEEK]),
        {"messages": [say("user", " jar" * 4000)]},
    )
    gateway.post(chat=chat, key=old)
    before = accounts.keys.find("ann")
    new = accounts.keys.rotate(before.id)
    assert accounts.keys.find(new) == before
    assert KeyChecker(accounts.database).identify(old) is None
    with pytest.raises(UnknownKey):  # or revoking a leaked key would stop its successor
        accounts.keys.find(old)
    gateway.post(chat=chat, key=new)
    rows = get(gateway, "/v1/usage", new).json["data"]
    assert [row["key_id"] for row in rows] == [before.id] * 2
    assert rows[0]["miss_cause"] == "new_conversation"  # the engine's cache has another salt
    assert accounts.keys.find(new).balance_nanodollars == 10**9 - sum(row["cost_nanodollars"] for row in rows)


def test_a_name_in_use_is_refused_even_at_once_and_is_free_after_revocation(accounts):
    def attempt(name):
        try:
            return accounts.keys.create(name)
        except Conflict:
            return None

    with ThreadPoolExecutor(4) as pool:
        (key,) = filter(None, pool.map(attempt, ["Zoë", "zoë", "ZOE\u0308", "Zoë"]))
    with pytest.raises(Conflict, match=key_id(key)):
        accounts.keys.change(key_id(accounts.keys.create("bob")), name="zoë")
    accounts.keys.revoke(key_id(key))
    assert attempt("Zoë")


def test_stored_keys_that_share_a_name_go_on_working(gateway, accounts):
    twins = [accounts.keys.create("") for _ in range(2)]
    with accounts.database.writing("test") as (connection, _):
        connection.execute(update(api_keys), {"name": "twin"})
    accounts.keys.change(key_id(twins[0]), name="twin", requests_per_minute=5)
    twins[1] = accounts.keys.rotate(key_id(twins[1]))
    assert [gateway.post(key=key).status_code for key in twins] == [200, 200]
    with pytest.raises(Conflict, match="2 keys have that name"):
        accounts.keys.find("twin")


def test_a_credit_that_is_retried_is_applied_once(accounts):
    own = key_id(accounts.keys.create(""))
    with pytest.raises(InvalidRequest, match="can be taken back"):
        accounts.keys.credit(own, -5, "first")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: accounts.keys.credit(own, 5, name), ["first", "second"] * 4))
    with pytest.raises(Conflict, match="was used for a credit of"):
        accounts.keys.credit(own, 6, "first")
    assert accounts.keys.find(own).balance_nanodollars == 10


def test_an_expiry_as_people_type_it(backend):
    assert read_expiry(" 2027-03-31 ") == read_expiry("2027-03-31T02:00+02:00") == datetime(2027, 3, 31)
    assert abs(read_expiry("90d") - NOW - timedelta(90)) < timedelta(hours=1)
    for wrong in "31/03/2027", "0001-01-01T00:00+02:00", "":
        with pytest.raises(ValueError, match="give a date"):
            read_expiry(wrong)
