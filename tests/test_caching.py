"""The prefix cache, usage and cost."""

import time
from decimal import Decimal

import pytest
from sqlalchemy import func, select

from engine import DONE, answer, delta, finish
from gateway import PATHS, PRICES
from support import (
    COUNTED,
    DEEPSEEK,
    HELLO,
    K3,
    MIMO,
    call,
    calling,
    client_of,
    function,
    image_bytes,
    image_part,
    need,
    on_both_databases,
    result,
    say,
    text_parts,
)
from tokentell import ModelSettings, Settings
from tokentell.accounts.prices import Prices
from tokentell.accounts.tables import prefix_blocks
from tokentell.caching.index import BlockIndex
from tokentell.models.catalogue import Catalogue

BLOCK = 1568
RULES = "Keep the pantry tidy. " * 800


def pantry(system=RULES, arguments='{"a": 1, "b": 2}', ending=RULES):
    turns = [say("system", system), *HELLO, calling(call("a", arguments=arguments)), result("a", ending)]
    return {"messages": turns, "tools": [function(description="Finds", parameters={"type": "object"})]}


def then(chat, *messages):
    return {**chat, "messages": [*chat["messages"], *messages]}


def whole_blocks(tokens):
    return tokens // BLOCK * BLOCK


@pytest.mark.parametrize("model_id", COUNTED)
def test_a_conversation_begun_on_one_endpoint_hits_on_the_others(gateway, model_id):
    need(gateway.catalogue, model_id)
    tokens, cached = gateway.usage("chat", pantry(), model=model_id)
    assert (cached, tokens > 4 * BLOCK) == (0, True)
    for format_name, chat in [
        ("messages", pantry(arguments='{"b":2,"a":1}')),
        ("responses", pantry(f"x-anthropic-billing-header: a=1;\n{RULES}")),
        ("messages", then(pantry(), say("system", "Closing time soon."))),
    ]:
        assert gateway.usage(format_name, chat, model=model_id, stream=True)[1] == whole_blocks(tokens)


@pytest.mark.parametrize(
    "change",
    [
        {"chat": pantry(f"Now. {RULES}")},
        {"key": "other"},
        {"model": "DeepSeek-V4-Pro-0813-3BIT-REAP"},
        {"reasoning_effort": "low"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_misses(gateway, change):
    gateway.usage(chat=pantry())
    assert gateway.usage(**{"chat": pantry(), **change})[1] == 0


def test_a_growing_conversation_is_billed_its_whole_count(gateway):
    chat, earlier = pantry(), 0
    for turn in range(4):
        chat = then(chat, calling(call(f"c{turn}")), result(f"c{turn}", RULES))
        tokens = gateway.post(path="/v1/tokenize/batch", messages=None, items=[chat]).json["results"][0][
            "tokens"
        ]
        assert gateway.usage("messages", chat) == (tokens, whole_blocks(earlier))
        earlier = tokens


def test_a_prompt_under_one_block_never_hits(gateway):
    assert [gateway.usage()[1] for _ in range(2)] == [0, 0]


def test_a_later_edit_keeps_the_blocks_before_it(gateway):
    gateway.usage(chat=pantry())
    before = gateway.tokens(pantry(ending=""))
    assert gateway.usage(chat=pantry(ending=f"Now. {RULES}"))[1] == whole_blocks(before) > 0


@pytest.mark.parametrize("model_id", [MIMO, K3])
def test_a_repeated_image_is_cached_and_a_changed_one_is_not(gateway, model_id):
    def cached(image):
        chat = {"messages": [say("user", [*text_parts(RULES), image_part(image), *text_parts(RULES)])]}
        return gateway.usage(chat=chat, model=model_id)

    need(gateway.catalogue, model_id)
    tokens, _ = cached(image_bytes(1024, 768))
    assert cached(image_bytes(1024, 768)) == (tokens, whole_blocks(tokens))
    before = gateway.tokens({"messages": [say("user", RULES)]}, model_id)
    assert cached(image_bytes(1024, 767)) == (tokens, whole_blocks(before))


def test_a_prompt_that_the_engine_refused_is_not_seen(gateway):
    gateway.engine.script = (500, {})
    gateway.post(chat=pantry())
    gateway.engine.script = answer()
    assert gateway.usage(chat=pantry())[1] == 0


@pytest.mark.parametrize(("engine_cached", "share"), [(333, 0.333), (None, 0), (-5, 0), (5000, None)])
def test_cached_is_the_engines_share_and_at_most_what_was_seen(gateway, engine_cached, share):
    tokens, _ = gateway.usage(chat=pantry())
    gateway.engine.script = answer(prompt=1000, cached=engine_cached)
    assert gateway.usage(chat=pantry())[1] == (whole_blocks(tokens) if share is None else int(tokens * share))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("format_name", PATHS)
def test_the_bill(gateway, format_name, stream):
    chat = {"messages": [say("user", " jar" * 3917)]}  # 4,000 tokens
    gateway.engine.script = answer(
        prompt=4000, cached=3990, output=812, completion_tokens_details={"reasoning_tokens": 604}
    )
    assert [gateway.usage(format_name, chat, stream=stream) for _ in range(2)] == [(4000, 0), (4000, 3136)]
    row = gateway.rows()[1]
    assert row[3:14] == (
        *(DEEPSEEK, PATHS[format_name], "completed", 4000, 3136, 812, 604),
        864 + 784 + 812,
        864 * 610 + 3136 * 153 + 812 * 2200,
        *(4000, 3990),
    )


@pytest.mark.parametrize(
    ("dollars", "thousandths"), [("0.001", 0), ("0.002", 1), ("0.61", 153), ("1.005", 251)]
)
def test_the_cached_price_is_a_quarter_rounded_half_up(dollars, thousandths):
    assert Prices.of(ModelSettings(input_price=Decimal(dollars))).cached == thousandths


def test_our_tokenizer_counts_what_the_engine_does_not_report(gateway):
    gateway.engine.script = [delta(reasoning="Hello, world"), delta(content="Hello"), finish(), DONE]
    usage = gateway.post().json["usage"]
    assert (usage["completion_tokens"], usage["completion_tokens_details"]) == (4, {"reasoning_tokens": 3})


def test_the_operator_hears_of_drift_and_of_missing_figures(gateway, caplog):
    tokens = gateway.tokens(pantry())
    gateway.engine.script = answer(prompt=tokens, cached=None)
    for _ in range(4):
        assert caplog.text == ""
        gateway.post(chat=pantry())
    assert "--enable-prompt-tokens-details" in caplog.text
    assert "we counted" not in caplog.text
    gateway.post(reasoning_effort="low")
    assert f"and the engine {tokens}" in caplog.text


def test_the_model_list(gateway):
    item = gateway.client.get(f"/v1/models/{DEEPSEEK}").json
    assert set(PATHS.values()) < set(item["endpoints"])
    assert item["capabilities"] == {"prompt_caching": True, "vision": False}
    assert item["pricing"] == {
        "input_per_million_usd": 0.61,
        "cached_input_per_million_usd": 0.153,
        "output_per_million_usd": 2.2,
    }


def test_a_closed_model_bills_the_engines_own_usage(gateway):
    closed = ModelSettings(closed=True, engine_url=gateway.engine.url, engine_model="theirs", **PRICES)
    gateway.client = client_of(Catalogue(Settings(models={"shut": closed})), Settings(), gateway.accounts)
    assert [gateway.usage("messages", pantry(), model="shut") for _ in range(2)] == [(1000, 0)] * 2
    assert gateway.rows()[1].cost_nanodollars == 1000 * 610 + 5 * 2200
    assert (gateway.engine.last["model"], "cache_salt" in gateway.engine.last) == ("theirs", False)
    assert gateway.post(path="/v1/tokenize", model="shut").status_code == 400
    listed = {item["id"]: item for item in gateway.client.get("/v1/models").json["data"]}
    assert (listed["shut"]["endpoints"], listed["shut"]["capabilities"]["prompt_caching"]) == (
        list(PATHS.values()),
        False,
    )
    assert set(listed[DEEPSEEK]["pricing"].values()) == {None}


@on_both_databases
def test_blocks_expire_unless_renewed_and_their_number_is_bounded(accounts, monkeypatch):
    clock, hashes = [1000.0], [b"%d" % n for n in range(1200)]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    index = BlockIndex(accounts.database, lifetime_seconds=60, most_blocks=700)

    def record(blocks):
        with accounts.database.writing("blocks") as (connection, _):
            index.record(connection, blocks)
        index.prune_when_due()

    record(hashes)
    assert index.known_blocks(hashes) == 700
    clock[0] += 50
    record(hashes[:10])
    clock[0] += 50
    assert index.known_blocks(hashes) == 10
    record(hashes[-20:])
    with accounts.database.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(prefix_blocks)) == 30
