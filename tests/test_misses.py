"""Every generation's row names the cause of its cache miss, unasked."""

import csv
import io
import json
import time

import pytest
from sqlalchemy import func, select

from engine import answer
from mix import PLANTS, traffic, wrongly_named
from processes import environment, tokentell
from support import (
    DEEPSEEK,
    GLM,
    HELLO,
    INKLING,
    K3,
    MIMO,
    call,
    calling,
    function,
    image_bytes,
    image_part,
    need,
    on_both_databases,
    result,
    say,
)
from tokentell.accounts.advice import ADVICE
from tokentell.accounts.tables import landmarks
from tokentell.caching import diagnosis, misses
from tokentell.events import Cause

BLOCK, SAVED = 1568, 610 - 153
RULES = "Keep the pantry tidy. " * 800
TURN = [say("assistant", "Seven."), say("user", RULES)]


@pytest.fixture
def overrides():
    return {"requests_per_minute": 10**6}


@pytest.fixture
def clock(monkeypatch):
    """Sets the minutes that have passed."""
    start = time.time()
    return lambda minutes: monkeypatch.setattr(time, "time", lambda: start + 61 * minutes)


def chat(system, *messages, **fields):
    return {"messages": [say("system", system), *messages], **fields}


def row_of(gateway, request, format_name="chat", **fields):
    assert gateway.post(format_name, request, **fields).status_code == 200
    return gateway.last_row()


@on_both_databases
def test_the_planted_causes_of_two_keys_interleaved_traffic(gateway, clock):
    models = [need(gateway.catalogue, name).id for name in (INKLING, K3)]
    steps, causes = list(traffic(0, models)), {"secret": [], "other": []}
    for step in steps:
        clock(step.minute)
        gateway.engine.script = answer(cached=0 if step.plant == "a cold engine" else 1000)
        for key, found in causes.items():
            found.append(row_of(gateway, step.request, key=key).miss_cause)
    assert {step.plant for step in steps} > PLANTS.keys()
    assert causes["other"] == causes["secret"]
    assert not wrongly_named(steps, causes["secret"])


@pytest.mark.parametrize(
    ("format_name", "place"), [("chat", "messages[0]"), ("messages", "system"), ("responses", "input[0]")]
)
def test_a_clock_loses_what_the_same_call_saves_without_it(gateway, format_name, place):
    first = chat(f"It is 09:41. {RULES}", *HELLO)
    assert row_of(gateway, first, format_name).miss_cause == "new_conversation"
    hit = row_of(gateway, chat(f"It is 09:41. {RULES}", *HELLO, *TURN), format_name)
    row_of(gateway, first, format_name, key="other")
    miss = row_of(gateway, chat(f"It is 09:42. {RULES}", *HELLO, *TURN), format_name, key="other")
    assert (hit.miss_cause, hit.lost_tokens) == (None, 0)
    assert (miss.miss_cause, miss.miss_place) == ("system_changed", place)
    assert miss.lost_tokens == hit.cached_tokens > 0
    assert miss.lost_nanodollars == miss.cost_nanodollars - hit.cost_nanodollars


def test_a_tools_place_is_its_path_in_the_request(gateway):
    for description in "Finds", "Seeks":
        tools = [{"type": "web_search"}, function("f", description=description)]
        row = row_of(gateway, chat("Be brief.", say("user", RULES), tools=tools))
    assert (row.miss_cause, row.miss_place) == ("tools_changed", "tools[1]")


def test_reasoning_that_the_template_drops(gateway):
    loop = [*HELLO, calling(call("a")) | {"reasoning_content": "I should look."}, result("a", RULES)]
    for messages in loop, loop + TURN:
        row = row_of(gateway, {"messages": messages}, model=need(gateway.catalogue, GLM).id)
    assert (row.miss_cause, row.miss_place) == ("reasoning_dropped", "messages[1]")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (chat(f"It is 09:41. {RULES}", say("user", "Plums?")), chat(f"It is 09:42. {RULES}", *HELLO)),
        (chat(RULES, *HELLO), chat(f"Write a title. {RULES * 2}", *HELLO)),
        (chat(RULES, *HELLO, tools=[function("f")]), chat(f"A {RULES}", *HELLO, tools=[function("g")])),
        (
            {"messages": [say("user", [image_part(image_bytes(900, 900))])]},
            {"messages": [say("user", [image_part(image_bytes(900, 901))])]},
        ),
        (chat(f"Plums. {RULES}", *HELLO), chat(f"Honey. {RULES}", *HELLO)),
        (chat("A", say("user", f"Plums. {RULES}"), *TURN), chat("A", say("user", f"Tea. {RULES}"), *TURN)),
        (
            chat("A", *(say(role, f"a{n}") for n in range(4) for role in ("assistant", "user")), *TURN),
            chat("A", *(say(role, f"b{n}") for n in range(4) for role in ("assistant", "user")), *TURN),
        ),
    ],
    ids=[
        "another task",
        "a title",
        "another agent",
        "another image",
        "a document as the system text",
        "a document before the question",
        "one turn in common",
    ],
)
@pytest.mark.parametrize("pause", [0, 120])
def test_a_new_conversation_is_not_blamed(gateway, clock, pause, earlier, later):
    for minutes, request in (0, earlier), (pause, later):
        clock(minutes)
        row = row_of(gateway, request, model=need(gateway.catalogue, MIMO).id)
    assert (row.miss_cause, row.lost_tokens) == ("new_conversation", 0)


@pytest.mark.parametrize(
    "stamps", [("11:59 AM", "12:01 PM"), ("run 9", "run 10"), ("id 3f9c1a2b-7d4e", "id c0ffee17-a2b9")]
)
def test_a_first_request_that_is_sent_again_under_another_clock_or_id(gateway, stamps):
    causes = [row_of(gateway, chat(f"{stamp}. {RULES}", *HELLO)).miss_cause for stamp in stamps]
    assert causes == ["new_conversation", "system_changed"]


def test_blocks_of_another_size_have_expired(gateway):
    row_of(gateway, chat(RULES, *HELLO))
    gateway.set(cache_block_tokens=1024)
    assert row_of(gateway, chat(RULES, *HELLO, *TURN)).miss_cause == "expired"


def test_conversations_whose_turns_are_all_alike_are_told_apart(gateway):
    causes = [
        row_of(gateway, chat(f"You keep {what}. {RULES}", say("user", task), *TURN * turns)).miss_cause
        for turns in range(4)
        for what, task in [("jam", "Count."), ("jam", "Sort."), (f"tea. {RULES}", "Count.")]
    ]
    assert causes == ["new_conversation"] * 3 + [None] * 9


def test_a_short_prompt_is_no_full_hit(gateway):
    causes = [row_of(gateway, {"messages": HELLO + TURN * turns}).miss_cause for turns in range(3)]
    assert causes == ["new_conversation", "shorter_than_one_block", None]


@pytest.mark.parametrize(("cached", "cause"), [(None, "engine_missed"), (500, "engine_missed"), (950, None)])
def test_the_engine_is_blamed_only_for_more_than_its_rounding(gateway, cached, cause):
    request = {"messages": [say("user", " jar" * (3 * BLOCK))]}
    row_of(gateway, request)
    gateway.engine.script = answer(cached=cached)
    row = row_of(gateway, request)
    assert row.miss_cause == cause
    assert row.lost_tokens == (3 * BLOCK - row.cached_tokens if cause else 0)


@on_both_databases
def test_a_conversation_is_known_to_have_expired_for_a_week(gateway, accounts, clock):
    def cause_after(days, turns):
        clock(days * 24 * 60)
        return row_of(gateway, chat(f"Day {days}. {RULES}", *HELLO, *TURN * turns)).miss_cause

    assert [cause_after(0, 0), cause_after(6, 1), cause_after(14, 2)] == [
        "new_conversation",
        "expired",
        "new_conversation",
    ]
    with accounts.database.reading() as connection:
        assert connection.scalar(select(func.count(landmarks.c.request_id.distinct()))) == 1


@pytest.mark.parametrize("overrides", [{"cache_blocks": 1}])
def test_blocks_that_made_room_have_expired_too(gateway):
    row_of(gateway, chat(RULES, *HELLO))
    assert row_of(gateway, chat(RULES, *HELLO, *TURN)).miss_cause == "expired"


def test_a_failed_call_is_not_compared(gateway):
    gateway.engine.script = (500, {})
    gateway.post()
    assert (gateway.last_row().miss_cause, gateway.last_row().lost_tokens) == (None, None)


@on_both_databases
def test_the_reports_rank_causes_by_money_lost(gateway, settings, tmp_path):
    for minute, turns, tools in [(1, 1, "f"), (1, 2, "g"), (1, 3, "g"), (2, 4, "g")]:
        gateway.post(chat=chat(f"09:4{minute} {RULES}", *HELLO, *TURN * turns, tools=[function(tools)]))
    _, tool, _, clock = gateway.rows()
    ranked = gateway.client.get("/v1/usage").json["by_miss_cause"]
    assert [(own["miss_cause"], own["miss_place"], own["lost_nanodollars"]) for own in ranked] == [
        ("system_changed", "messages[0]", clock.lost_tokens * SAVED),
        ("tools_changed", "tools[0]", tool.lost_tokens * SAVED),
        ("new_conversation", None, 0),
        (None, None, 0),
    ]
    assert "clock" in ranked[0]["advice"]

    def report(*options):
        env = environment(tmp_path, TOKENTELL_DATABASE_URL=settings.database_url or "")
        return tokentell(env, "usage", *options).stdout

    assert [own["advice"] for own in json.loads(report("--by", "miss_cause", "--json"))] == [
        own["advice"] for own in ranked
    ]
    line = report("--by", "key", "--by", "miss_cause", "--model", DEEPSEEK).splitlines()[1]
    assert all(word in line for word in ("system_changed", "messages[0]", ranked[0]["advice"]))
    assert report("--by", "key").splitlines()[1].endswith("system_changed")
    newest = next(csv.DictReader(io.StringIO(report("--csv"))))
    assert (newest["miss_cause"], newest["lost_tokens"]) == ("system_changed", str(clock.lost_tokens))


def test_every_cause_has_advice_and_is_documented(client):
    causes = {own.name for own in vars(diagnosis).values() if isinstance(own, Cause)}
    schemas = client.get("/openapi.json").json["components"]["schemas"]
    assert ADVICE.keys() == causes | {misses.NEW, misses.EXPIRED, misses.ENGINE}
    assert {*ADVICE, None} == set(schemas["MissCause"]["enum"])
