"""A conversation that is read from a remembered start is the one that is read whole."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import SPELLINGS
from strategies import HOSTILE, requests
from support import HELLO, call, calling, function, result, say
from test_incremental import ENDINGS, PADDING, agent, versions_of
from tokentell import InvalidRequest, limits
from tokentell.formats import splicing
from tokentell.formats.body import Body
from tokentell.prompts import read_starts
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.known_items import KnownItemsIndex
from tokentell.prompts.read_starts import read_conversation


@pytest.fixture
def eager():
    """Even a short conversation has its start remembered, and moved on."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(read_starts, "_FEWEST_AFTER", 1)
        patch.setattr(read_starts, "_MOST_AFTER", 2)
        yield


def data_of(body):
    return json.dumps({"model": "m", **body}).encode() + PADDING


def agree(cache, body, format_name="chat"):
    def outcome(read):
        try:
            conversation = read(Body(format_name, data_of(body)))
        except InvalidRequest as error:
            return repr(error)
        return conversation, [message.path for message in conversation.messages]

    remembered = outcome(lambda given: read_conversation(cache, given, "me"))
    assert remembered == outcome(lambda given: given.whole().conversation())


def test_a_long_conversation_is_read_whole_once_for_each_key(monkeypatch):
    cache, wholes, whole = PrefixCache(3600), [], Body.whole
    monkeypatch.setattr(Body, "whole", lambda body: wholes.append(body) or whole(body))
    monkeypatch.setattr(splicing, "STEP", 64)
    known = KnownItemsIndex(cache)
    for key in "ab":
        for turns in range(10, 80):
            data = data_of(agent(turns))
            body = Body("chat", data, known=known.find("chat", data, key))
            assert len(read_conversation(cache, body, key).messages) == 2 + 2 * turns
            known.add(body, key)
        assert body.known.number > 100
    assert len(wholes) == 2


@pytest.mark.parametrize("format_name", SPELLINGS)
@settings(max_examples=40)
@given(body=requests(HOSTILE, max_turns=9), data=st.data())
def test_as_it_grows_and_is_edited(eager, format_name, body, data):
    cache, edited = (
        PrefixCache(3600),
        data.draw(st.lists(st.integers(0, len(body["messages"]) - 1), max_size=3)),
    )
    versions = versions_of(body["messages"], edited)
    for version in [*versions, *versions[::-1]]:
        agree(cache, SPELLINGS[format_name]({**body, "messages": version}), format_name)


@pytest.mark.parametrize("ending", ENDINGS)
def test_turns_that_lean_on_earlier_ones_or_are_wrong(eager, ending):
    cache, start, more = PrefixCache(3600), agent(2)["messages"], [calling(call("y")), result("y")]
    for messages in start, start + ENDINGS[ending], start + ENDINGS[ending] + more, start + more + more:
        agree(cache, {"messages": messages, "tools": [{**function("late"), "defer_loading": True}]})


@pytest.mark.parametrize(
    "last", [{"type": "reasoning", "summary": [{"text": "Hm."}]}, say("assistant", "Hm.")]
)
def test_a_responses_item_that_joins_the_one_before_it(eager, last):
    cache, made = PrefixCache(3600), {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "a", "output": "ok"}
    for more in [], [say("assistant", "So."), *HELLO], [made, output]:
        agree(cache, {"input": [*HELLO, last, *more]}, "responses")


def test_a_limit_holds_for_the_start_and_the_rest_together(eager, monkeypatch):
    monkeypatch.setattr(limits, "CALLS", limits.Limit(5, "tool calls"))
    cache = PrefixCache(3600)
    for turns in range(1, 6):
        agree(cache, agent(turns))
    with pytest.raises(InvalidRequest, match="5 tool calls"):
        read_conversation(cache, Body("chat", data_of(agent(6))), "me")
