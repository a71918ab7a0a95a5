"""A bill is right whatever the caller, the engine or the clock does."""

import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest

from engine import DONE, answer, delta, finish, usage
from gateway import PATHS, PRICES, events
from support import HELLO, client_of, on_both_databases, say
from tokentell import ModelSettings, Settings
from tokentell.accounts.identity import key_id
from tokentell.accounts.ledger import Call, EngineFigures
from tokentell.accounts.prices import Prices
from tokentell.errors import CannotPay, DatabaseUnavailable, RateLimited
from tokentell.events import Usage
from tokentell.gateway import meter
from tokentell.models.catalogue import Catalogue

INPUT, OUTPUT = 84 * 610, 2200  # nano-dollars: the greeting, and one token of a reply
MOST = Usage(10, 0, 10_000, 0)


def jars(tokens):
    return [delta(content=" jar")] * tokens


def once_all_run(calls, reply):
    barrier = threading.Barrier(calls, timeout=30)

    def script(_):
        barrier.wait()
        return reply

    return script


def call_of(key, name):
    return Call(name, key_id(key), "m", "/", Prices(0, 1))


@pytest.fixture
def closed(gateway, accounts):
    settings = ModelSettings(closed=True, engine_url=gateway.engine.url, **PRICES)
    gateway.client = client_of(Catalogue(Settings(models={"shut": settings})), Settings(), accounts)
    return gateway


@pytest.mark.parametrize("format_name", PATHS)
def test_a_closed_model_is_billed_its_real_figure_after_a_hang_up(closed, format_name):
    closed.engine.script = answer(delta(content="Sev"), 0.3, delta(content="en."), prompt=18_000, output=700)
    body = {"model": "shut", "stream": True, "input" if format_name == "responses" else "messages": HELLO}
    with closed.client.post(PATHS[format_name], json=body) as stream:
        assert b"en." not in next(stream.response)
    row = closed.last_row()
    assert row.outcome == "hung_up"
    assert row.cost_nanodollars == 18_000 * 610 + 700 * 2200


def test_a_caller_who_has_left_is_not_sent_on(gateway):
    ours, theirs = socket.socketpair()
    theirs.close()
    with ours:
        gateway.client.environ_base["gunicorn.socket"] = ours
        assert {gateway.post(format_name).status_code for format_name in PATHS} == {499}
    assert gateway.engine.requests == []
    assert gateway.rows() == []


@on_both_databases
def test_a_dollar_is_enough_for_24_cheap_calls_at_once(gateway, accounts):
    gateway.set(input_price=Decimal(3), output_price=Decimal(15))
    key = accounts.keys.create("", credit=10**9)
    gateway.engine.script = once_all_run(24, answer(output=16))
    with ThreadPoolExecutor(24) as pool:
        assert Counter(pool.map(lambda _: gateway.post(key=key).status_code, range(24))) == {200: 24}
    assert accounts.ledger.account(key_id(key)).balance == 10**9 - 24 * (84 * 3000 + 16 * 15_000)


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_reply_extends_its_hold_to_the_last_token_that_is_paid_for(gateway, accounts, stream):
    key = accounts.keys.create("", credit=INPUT + 2000 * OUTPUT)
    gateway.engine.script = answer(*jars(2000), output=2000)
    assert gateway.post(key=key, stream=stream).text.count("jar") == 2000
    assert gateway.last_row().outcome == "completed"
    account = accounts.ledger.account(key_id(key))
    assert account.balance == 0
    assert account.held == 0


@on_both_databases
def test_replies_at_once_are_cut_when_the_money_is_gone_and_no_sooner(gateway, accounts, monkeypatch):
    monkeypatch.setattr(meter, "_STALL_SECONDS", 0.01)
    key = accounts.keys.create("", credit=4 * INPUT + 3000 * OUTPUT)
    gateway.engine.script = once_all_run(4, answer(*jars(2000), output=2000))
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: gateway.post(key=key, stream=True), range(4)))
    assert sum(reply.text.count("jar") for reply in replies) == 3000
    assert sum(row.output_tokens for row in gateway.rows()) == 3000
    account = accounts.ledger.account(key_id(key))
    assert account.balance == 0
    assert account.held == 0
    for reply in replies:
        (last,) = events(reply)[-1]["choices"]
        assert last["finish_reason"] == ("stop" if reply.text.count("jar") == 2000 else "length")


@on_both_databases
def test_a_call_waits_for_money_that_another_may_free(accounts):
    key, ledger = accounts.keys.create("", credit=600), accounts.ledger
    long, short = (call_of(key, name) for name in "ab")
    assert [ledger.admit(call, 10, MOST) for call in (long, short)] == [(600, 256)] * 2
    assert ledger.extend(long, MOST, 256, 257) == 344
    assert ledger.extend(long, MOST, 344, 345) is None
    ledger.settle(short, "completed", Usage(10, 0, 5, 0), EngineFigures())
    assert ledger.extend(long, MOST, 344, 345) == 595
    with pytest.raises(CannotPay):
        ledger.extend(long, MOST, 595, 596)


def test_a_cached_start_is_not_held_at_the_full_price_while_a_reply_waits(gateway, accounts, monkeypatch):
    monkeypatch.setattr(meter, "_STALL_SECONDS", 0.01)
    key, chat = (
        accounts.keys.create("", credit=4000 * 610 + 5 * OUTPUT),
        {"messages": [say("user", " jar" * 3917)]},
    )
    gateway.post(chat=chat, key=key)
    accounts.keys.credit(key_id(key), 2 * 4000 * 610 + 1000 * OUTPUT)
    gateway.engine.script = once_all_run(2, answer(*jars(900), output=900))
    with ThreadPoolExecutor(2) as pool:
        assert [
            reply.text.count("jar") for reply in pool.map(lambda _: gateway.post(chat=chat, key=key), "ab")
        ] == [900] * 2


def test_in_an_outage_a_workers_calls_share_what_the_key_had_free(accounts):
    key, ledger = accounts.keys.create("", credit=1000), accounts.ledger
    first, second = (call_of(key, name) for name in "ab")
    for call in first, second:
        ledger.admit(call, 10, MOST)
    with pytest.raises(DatabaseUnavailable), accounts.database.reading():
        raise OSError
    assert ledger.extend(first, MOST, 256, 700) == 700
    assert ledger.extend(second, MOST, 256, 301) is None
    assert ledger.extend(second, MOST, 256, 300) == 300


@pytest.mark.parametrize("word", [" jar", "7"])
def test_a_closed_models_reply_is_cut_too_and_then_takes_what_is_left(closed, accounts, word):
    key = accounts.keys.create("", credit=1000 * OUTPUT)
    accounts.ledger.admit(other := Call("b", key_id(key), "m", "/", Prices(0, OUTPUT)), 0, MOST)

    def script(_):
        accounts.ledger.settle(other, "completed", Usage(0, 0, 600, 0), EngineFigures())
        return answer(*[delta(content=word)] * 900, prompt=90, output=900)

    closed.engine.script = script
    reply = closed.post(key=key, model="shut").json
    assert 256 < reply["choices"][0]["message"]["content"].count(word) < 400
    assert reply["usage"]["completion_tokens"] == 900
    assert accounts.ledger.account(key_id(key)).balance == 0


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        *((usage(output=wrong), 200) for wrong in (-5, 10**6, 10**9, 2**70, 0, 2.5, "many", None, True, [1])),
        (usage(output=203.0), 203),
        ({"choices": [], "usage": "none"}, 200),
        (delta(), 200),
    ],
    ids=range(13),
)
def test_a_figure_that_cannot_be_true_gives_way_to_our_count(gateway, accounts, ending, output):
    gateway.engine.script = [
        delta(role="assistant") | {"usage": usage(output=1)["usage"]},
        *jars(200),
        finish(),
        ending,
        DONE,
    ]
    key = accounts.keys.create("", credit=10**9)
    assert gateway.post(key=key).json["usage"]["completion_tokens"] == output
    assert accounts.ledger.account(key_id(key)).balance == 10**9 - INPUT - output * OUTPUT


@pytest.mark.parametrize("wrong", [-(10**6), 10**9])
def test_nor_is_a_closed_models_believed(closed, accounts, wrong):
    closed.engine.script = answer(*jars(3), prompt=wrong, output=wrong, reasoning_tokens=wrong)
    closed.post(key=(key := accounts.keys.create("", credit=10**9)), model="shut")
    assert accounts.ledger.account(key_id(key)).balance == 10**9 - 3 * OUTPUT


def test_a_chunk_of_two_megabytes(gateway):
    gateway.engine.script = answer(delta(content=(text := " jar" * 500_000)))
    assert gateway.post().json["choices"][0]["message"]["content"] == text


@pytest.fixture
def step_clock(accounts, monkeypatch):
    def step(seconds):
        database, by = accounts.database, timedelta(seconds=seconds)
        now = database.now
        monkeypatch.setattr(database, "now", lambda connection: now(connection) + by)

    return step


def test_a_clock_that_is_set_back_makes_nobody_wait_for_it(gateway, accounts, step_clock):
    key = accounts.keys.create("", requests_per_minute=1)
    gateway.post(key=key)
    step_clock(-1200)
    assert gateway.post(key=key).status_code == 200
    assert 0 < int(gateway.post(key=key).headers["Retry-After"]) <= 60


@pytest.mark.parametrize("seconds", [1200, -1200])
def test_a_running_calls_hold_outlasts_a_step_of_the_clock(accounts, step_clock, seconds):
    key = accounts.keys.create("", credit=300)
    accounts.ledger.admit(call_of(key, "a"), 10, MOST)
    step_clock(seconds)
    with pytest.raises(RateLimited):
        accounts.ledger.admit(call_of(key, "b"), 10, MOST)
