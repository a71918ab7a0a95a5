"""Balances, rate limits and the usage log, on both databases."""

import time
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import select, update

from engine import answer
from gateway import PATHS, PRICES
from support import DEEPSEEK, client_of, on_both_databases, say
from tokentell import ModelSettings, Settings
from tokentell.accounts import holds
from tokentell.accounts.identity import key_id
from tokentell.accounts.ledger import Call, EngineFigures, Ledger
from tokentell.accounts.prices import Prices
from tokentell.accounts.tables import usage_log
from tokentell.errors import DatabaseUnavailable, InvalidRequest, RateLimited
from tokentell.events import Usage
from tokentell.models.catalogue import Catalogue

pytestmark = on_both_databases

INPUT, OUTPUT = 84 * 610, 2200  # nano-dollars: the greeting, and one token of a reply
LONG = {"messages": [say("user", " jar" * 3917)]}  # 4,000 tokens


def get(gateway, path, key="secret"):
    return gateway.client.get(path, headers={"Authorization": f"Bearer {key}"})


def call_of(key, name):
    return Call(name, key_id(key), "m", "/", Prices(1, 10))


def move_rows(accounts, column, seconds):
    with accounts.database.writing("test") as (connection, _):
        for row_id, moment in connection.execute(select(usage_log.c.id, usage_log.c[column])).all():
            moved = {column: moment and moment + timedelta(seconds=seconds)}
            connection.execute(update(usage_log).where(usage_log.c.id == row_id), moved)


def test_a_call_is_paid_from_the_balance(gateway, accounts):
    key = accounts.keys.create("", credit=10**9)
    gateway.post(key=key)
    assert get(gateway, "/v1/balance", key).json == {
        "object": "balance",
        "key_id": key_id(key),
        "prepaid": True,
        "credit_nanodollars": 10**9,
        "credit_usd": 1,
        "balance_nanodollars": 10**9 - INPUT - 5 * OUTPUT,
        "balance_usd": 0.99993776,
        **dict.fromkeys(
            f"{name}_{unit}" for name in ("monthly_budget", "budget_left") for unit in ("nanodollars", "usd")
        ),
        "held_nanodollars": 0,
        "held_usd": 0,
        "requests_per_minute": 120,
    }
    unlimited = get(gateway, "/v1/balance").json
    assert (unlimited["prepaid"], unlimited["balance_usd"]) == (False, None)


@pytest.mark.parametrize(("asked", "sent"), [(None, 7), (100, 7), (6, 6)])
def test_the_cap_is_lowered_to_what_the_balance_pays_for(gateway, accounts, asked, sent):
    gateway.post(key=accounts.keys.create("", credit=INPUT + 8 * OUTPUT - 1), max_tokens=asked)
    assert gateway.engine.last["max_tokens"] == sent


def test_a_key_that_cannot_pay_for_one_token_gets_a_402_and_still_counts(gateway, accounts):
    key = accounts.keys.create("", credit=INPUT + OUTPUT - 1)
    for format_name in PATHS:
        response = gateway.post(format_name, key=key, stream=True)
        assert (response.status_code, response.json["error"]["type"]) == (402, "billing_error")
    assert "is $0.000053439, and the call needs at least $0.00005344" in response.text
    assert (gateway.engine.requests, gateway.rows()) == ([], [])
    assert gateway.post(key=key, path="/v1/tokenize").status_code == 200
    accounts.keys.credit(key_id(key), 1)
    assert gateway.post(key=key).status_code == 200


def test_a_free_model_needs_no_balance(gateway, accounts):
    gateway.set(input_price=Decimal(0), output_price=Decimal(0))
    assert gateway.post(key=accounts.keys.create("", credit=0)).status_code == 200


def test_a_failed_call_gives_its_hold_back(gateway, accounts):
    key, gateway.engine.script = accounts.keys.create("", credit=10**6), (500, {})
    assert [gateway.post(key=key).status_code for _ in range(2)] == [502, 502]
    account = accounts.ledger.account(key_id(key))
    assert (account.credit, account.balance) == (10**6, 10**6)
    assert account.held == 0


def test_a_closed_models_input_is_held_too(gateway, accounts):
    closed = ModelSettings(closed=True, engine_url=gateway.engine.url, **PRICES)
    gateway.client = client_of(Catalogue(Settings(models={"shut": closed})), Settings(), accounts)
    key = accounts.keys.create("", credit=3_000 * 610)
    assert [gateway.post(chat=c, model="shut", key=key).status_code for c in (LONG, None)] == [402, 200]


def test_holds_stand_in_each_others_way_and_an_overrun_spares_them(accounts):
    key, book = accounts.keys.create("", credit=250), accounts.ledger
    for name in "ab":
        assert book.admit(call_of(key, name), 10, Usage(10, 0, 9, 0)).cap == 9
    with pytest.raises(RateLimited, match=r"other calls hold \$0.0000002 "):
        book.admit(call_of(key, "c"), 10, Usage(10, 0, 9, 0))
    with pytest.raises(InvalidRequest, match=r"only \$0.00000005 can be taken back"):
        accounts.keys.credit(key_id(key), -51)
    assert book.settle(call_of(key, "a"), "completed", Usage(10, 0, 1000, 0), EngineFigures()) == 150
    for cost in 100, 0:  # the second settlement of one call
        assert book.settle(call_of(key, "b"), "completed", Usage(10, 0, 9, 0), EngineFigures()) == cost
    account = book.account(key_id(key))
    assert (account.credit, account.balance) == (250, 0)
    assert account.held == 0


def test_a_dead_workers_hold_runs_out_and_a_live_ones_does_not(accounts, monkeypatch):
    key, jobs = accounts.keys.create("", credit=1_000), []
    monkeypatch.setattr(holds, "repeat", lambda job, seconds: jobs.append((job, seconds)))
    accounts.ledger.admit(call_of(key, "live"), 10, Usage(10, 0, 9, 0))
    Ledger(accounts.database, 120).admit(call_of(key, "dead"), 10, Usage(10, 0, 19, 0))
    (renew, seconds), held = jobs[0], []
    for _ in range(2):
        move_rows(accounts, "held_until", -2 * seconds)
        renew()
        held.append(accounts.ledger.account(key_id(key)).held)
    assert held == [300, 100]


def test_a_hold_that_ran_out_during_an_outage_still_counts(accounts):
    key = accounts.keys.create("", credit=100)
    accounts.ledger.admit(call_of(key, "a"), 10, Usage(10, 0, 9, 0))
    move_rows(accounts, "held_until", -600)
    with pytest.raises(DatabaseUnavailable), accounts.database.reading():
        raise OSError
    with pytest.raises(RateLimited):
        accounts.ledger.admit(call_of(key, "b"), 10, Usage(10, 0, 9, 0))


def test_a_call_that_began_before_the_first_credit_is_not_taken_from_it(accounts):
    key = accounts.keys.create("")
    accounts.ledger.admit(call_of(key, "a"), 10, Usage(10, 0, 9, 0))
    accounts.keys.credit(key_id(key), 5)
    assert accounts.ledger.settle(call_of(key, "a"), "completed", Usage(10, 0, 9, 0), EngineFigures()) == 100
    assert accounts.ledger.account(key_id(key)).balance == 5


def test_the_rate_limit_is_a_sliding_minute_of_admitted_calls(gateway, accounts):
    key = accounts.keys.create("", requests_per_minute=2)
    gateway.post(key=key)
    move_rows(accounts, "time", -40)
    assert [gateway.post(key=key, **fields).status_code for fields in ({"n": 2}, {}, {})] == [400, 200, 429]
    refused = gateway.post("messages", key=key)
    assert refused.json["error"] == {
        "type": "rate_limit_error",
        "message": "this key may make 2 generation requests a minute",
    }
    assert 0 < int(refused.headers["Retry-After"]) <= 20
    assert (gateway.post().status_code, gateway.post(key=key, path="/v1/tokenize").status_code) == (200, 200)
    move_rows(accounts, "time", -20)
    assert [gateway.post(key=key).status_code for _ in range(2)] == [200, 429]


def test_usage_has_the_callers_own_rows_and_their_sums(gateway):
    gateway.engine.script = answer(prompt=4000, cached=3990, output=10)
    ids = [gateway.post(chat=LONG, key=key).headers["X-Request-Id"] for key in ("secret", "other", "secret")]
    reply = get(gateway, "/v1/usage").json
    assert [row["request_id"] for row in reply["data"]] == [ids[2], ids[0]]
    assert abs(datetime.fromisoformat(reply["data"][0].pop("time")).timestamp() - time.time()) < 600
    cost, saved = 864 * 610 + 3136 * 153 + 10 * 2200, 3136 * (610 - 153)
    assert reply["data"][0] == {
        "miss_cause": None,
        "miss_place": None,
        "lost_tokens": 0,
        "lost_nanodollars": 0,
        "lost_usd": 0,
        "request_id": ids[2],
        "key_id": key_id("secret"),
        "model": DEEPSEEK,
        "endpoint": "/v1/chat/completions",
        "outcome": "completed",
        "input_tokens": 4000,
        "cached_tokens": 3136,
        "output_tokens": 10,
        "reasoning_tokens": 0,
        "billed_tokens": 864 + 784 + 10,
        "cost_nanodollars": cost,
        "cost_usd": cost / 1e9,
        "saved_nanodollars": saved,
        "saved_usd": saved / 1e9,
    }
    expected = {"requests": 2, "cache_hit_rate": 0.392, "cost_nanodollars": cost + 4000 * 610 + 22_000}
    assert reply["totals"].items() >= (expected | {"saved_nanodollars": saved}).items()
    assert reply["by_model"] == [{"model": DEEPSEEK, "top_miss_cause": "new_conversation", **reply["totals"]}]
    assert get(gateway, f"/v1/usage?after={ids[1]}").status_code == 400


def test_usage_is_paged_and_filtered(gateway, accounts):
    pro, moments = "DeepSeek-V4-Pro-0813-3BIT-REAP", ["01 23:59:59.9", *["02 00:00:00"] * 3, "03 00:00:00"]
    ids = [gateway.post(model=model).headers["X-Request-Id"] for model in (*[DEEPSEEK] * 4, pro)]
    with accounts.database.writing("test") as (connection, _):
        for request_id, moment in zip(ids, moments, strict=True):
            own = update(usage_log).where(usage_log.c.request_id == request_id)
            connection.execute(own, {"time": datetime.fromisoformat(f"2027-01-{moment}")})

    def listed(query):
        reply = get(gateway, f"/v1/usage?{query}").json
        rows = [ids.index(row["request_id"]) for row in reply["data"]]
        return rows, reply["has_more"], [(day["date"][-1], day["requests"]) for day in reply["by_date"]]

    days = [("1", 1), ("2", 3), ("3", 1)]
    assert listed("limit=2") == ([4, 3], True, days)
    assert listed(f"limit=3&after={ids[3]}") == ([2, 1, 0], False, days)
    assert listed("from=2027-01-02&to=2027-01-02") == ([3, 2, 1], False, days[1:2])
    assert listed("to=2027-01-01") == ([0], False, days[:1])
    assert listed(f"model={pro.lower()}") == ([4], False, days[2:])
    assert listed("model=' OR 1=1 --") == ([], False, [])


def test_a_wrong_parameter_is_named(gateway):
    for query in (
        "from=01/02/2027",
        "limit=0",
        "from=2027-01-02&to=2027-01-01",
        "modle=a",
        "model=%00",
        "after=x",
        "to=2027-01-01&to=2027-01-02",
    ):
        response = get(gateway, f"/v1/usage?{query}")
        assert (response.status_code, f"`{query.partition('=')[0]}`" in response.text) == (400, True)


@pytest.mark.parametrize("overrides", [{"requests_per_minute": 1}])
def test_the_default_rate_is_a_setting_that_holds_for_environment_keys(gateway):
    assert [gateway.post().status_code for _ in range(2)] == [200, 429]
