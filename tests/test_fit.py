"""POST /v1/fit. Counts are checked at the counting endpoints, and cache hits in the bills."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import SPELLINGS
from mix import prose
from strategies import requests
from support import (
    DEEPSEEK,
    GLM,
    HELLO,
    K3,
    call,
    calling,
    function,
    image_bytes,
    image_part,
    need,
    result,
    say,
)
from tokentell import Settings
from tokentell.models.catalogue import Catalogue

COUNTS = {"chat": "tokenize", "messages": "messages/count_tokens", "responses": "responses/input_tokens"}
BUDGET = 40_000


@pytest.fixture(scope="module")
def catalogue(models_dir):
    """On a tokenizer that other tests' keys have used, each count would be held to a slow pace."""
    return Catalogue(Settings(models_dir=models_dir))


@pytest.fixture
def overrides():
    return {"requests_per_minute": 10**6}


def post(client, path, body):
    """Flask's test client would sort the keys."""
    return client.post(f"/v1/{path}", data=json.dumps(body), content_type="application/json")


def fit(client, request, max_tokens, format_name="chat", **fields):
    return post(
        client, "fit", {"format": format_name, "request": request, "max_tokens": max_tokens, **fields}
    )


def count(client, request, format_name="chat"):
    reply = post(client, COUNTS[format_name], request).json
    return reply.get("tokens") or reply.get("input_tokens_as_sent") or reply["input_tokens"]


def items_of(request):
    return request["input"] if "input" in request else request["messages"]


def ids_in(items, *names):
    blocks = [
        b for i in items for b in (i, *i.get("tool_calls", ()), *(i.get("content") or ())) if type(b) is dict
    ]
    return {block[name] for block in blocks for name in names if name in block}


def growing(shape, turns=200):
    """Each request of a conversation whose turns have 200 to 2,000 tokens, and a few up to 9,000."""
    dice = random.Random(shape)
    messages = [say("system", prose(dice, 1500)), say("user", prose(dice, 80))]
    for turn in range(turns):
        text = prose(dice, dice.randint(200, 9000 if dice.random() < 0.03 else 2000))
        if dice.random() < {"a chat": 1, "tasks": 0.1, "one loop": 0}[shape]:
            messages += say("assistant", prose(dice, 100), reasoning_content="Hm."), say("user", text)
        else:
            messages += (
                calling(call(f"c{turn}")) | {"reasoning_content": prose(dice, 60)},
                result(f"c{turn}", text),
            )
        yield {
            "messages": list(messages),
            "tools": [function(description="Finds", parameters={"type": "object"})],
        }


@pytest.mark.parametrize(
    ("shape", "format_name"), [("a chat", "responses"), ("tasks", "messages"), ("one loop", "chat")]
)
def test_the_cache_outlasts_200_turns(gateway, shape, format_name):
    billed = cached = 0
    for chat in growing(shape):
        fitted = fit(
            gateway.client, {"model": DEEPSEEK, **SPELLINGS[format_name](chat)}, BUDGET, format_name
        ).json
        path = {"chat": "chat/completions"}.get(format_name, format_name)
        assert post(gateway.client, path, fitted["request"] | {"max_tokens": 9}).status_code == 200
        row = gateway.last_row()
        assert row.input_tokens == fitted["tokens"] <= BUDGET
        assert not fitted["dropped"]["items"] or fitted["tokens"] >= 0.4 * BUDGET
        billed, cached = billed + row.input_tokens, cached + row.cached_tokens
    assert fitted["dropped"]["tokens"] > 4 * BUDGET
    assert cached / billed >= 0.75


def test_a_caller_who_keeps_only_what_fitted_is_cut_as_seldom(client):
    kept, cuts = [], 0
    for chat in growing("tasks"):
        kept = [*kept, *chat["messages"][-2:]] if kept else chat["messages"]
        fitted = fit(client, chat | {"model": DEEPSEEK, "messages": kept}, BUDGET).json
        kept, cuts = fitted["request"]["messages"], cuts + bool(fitted["dropped"]["items"])
    assert count(client, chat | {"model": DEEPSEEK}) / BUDGET < cuts < 25


@pytest.mark.parametrize(
    ("format_name", "model_id"), [("chat", GLM), ("messages", DEEPSEEK), ("responses", K3)]
)
@settings(max_examples=100)
@given(chat=requests(max_turns=12), share=st.floats(0.2, 1.05))
def test_only_whole_old_turns_are_dropped(client, catalogue, format_name, model_id, chat, share):
    whole = {"model": need(catalogue, model_id).id, **SPELLINGS[format_name](chat), "x-own": [1.0]}
    tokens = count(client, whole, format_name)
    reply = fit(client, whole, budget := int(share * tokens) + 1, format_name)
    if reply.status_code == 400:
        least = int(reply.json["error"]["message"].split()[-1])
        assert budget < least == fit(client, whole, least, format_name).json["tokens"]
        return
    request, dropped = reply.json["request"], reply.json["dropped"]
    assert count(client, request, format_name) == reply.json["tokens"] == tokens - dropped["tokens"] <= budget
    assert bool(dropped["items"]) == (tokens > budget)
    kept = [item for n, item in enumerate(items_of(whole)) if n not in dropped["items"]]
    assert json.dumps(request) == json.dumps(whole | {"input" if "input" in whole else "messages": kept})
    gone = [items_of(whole)[n] for n in dropped["items"]]
    names = "id", "call_id", "tool_call_id", "tool_use_id"
    assert ids_in(gone, *names).isdisjoint(ids_in(kept, *names))
    newest = [m for m in chat["messages"] if m["role"] == "user"][-1:]
    for message in [m for m in chat["messages"] if m["role"] == "system"] + newest:
        text = message["content"] if type(message["content"]) is str else message["content"][0]["text"]
        assert json.dumps(text)[1:-1] in json.dumps(request)


def test_what_cannot_fit_says_what_it_needs(client):
    least = {"model": DEEPSEEK, "messages": [say("system", "jar " * 99), *HELLO]}
    longer = least | {"messages": [least["messages"][0], *HELLO, say("assistant", "Hi."), *HELLO]}
    for request, format_name in (least, "chat"), (longer, "chat"):
        error = fit(client, request, 100, format_name).json["error"]
        assert error["code"] == "context_length_exceeded"
        assert error["message"].endswith(f"are never dropped, and take {count(client, least)}")
    assert (
        "cannot fit in 5"
        in fit(client, {"model": DEEPSEEK, "input": "Hi"}, 5, "responses").json["error"]["message"]
    )


def test_a_task_is_spared_only_while_it_fits(client):
    newest = say("user", " jar" * 300)
    messages = [say("user", " jar" * 50), calling(call("a")), result("a"), newest]
    least = count(client, {"model": DEEPSEEK, "messages": [newest]})
    assert fit(client, {"model": DEEPSEEK, "messages": messages}, least).json["request"]["messages"] == [
        newest
    ]


def test_a_loop_keeps_the_task_that_began_it(client):
    loop = [m for n in range(9) for m in (calling(call(f"c{n}")), result(f"c{n}", " jar" * 200))]
    messages = [
        *HELLO,
        say("assistant", "Hi."),
        say("user", "Count."),
        *loop,
        say("assistant", "Done."),
        *HELLO,
    ]
    kept = fit(client, {"model": DEEPSEEK, "messages": messages}, 1200).json["request"]["messages"]
    assert kept[0] == say("user", "Count.")
    assert kept[1:] == messages[1 - len(kept) :]
    assert 5 < len(kept) < 15


@pytest.mark.parametrize("format_name", SPELLINGS)
@pytest.mark.parametrize("aside", ["<system-reminder>\nBe brief.\n</system-reminder>", "The screen."])
def test_what_an_agent_adds_to_a_result_is_not_the_task(client, format_name, aside):
    def loop(name, words):
        return calling(call(name)), result(name, " jar" * words)

    later = [message for n in range(9) for message in loop(f"c{n}", 100)]
    newest = [say("user", aside)] if "reminder" not in aside else []
    messages = [say("user", "Count."), *loop("big", 3000), say("user", aside), *later, *newest]
    fitted = fit(
        client, {"model": DEEPSEEK, **SPELLINGS[format_name]({"messages": messages})}, 1000, format_name
    )
    kept = json.dumps(items_of(fitted.json["request"]))
    assert ("Count." in kept, "big" in kept, "c8" in kept) == (True, False, True)


@pytest.mark.parametrize(("answer", "first"), [(20, "user"), (500, "assistant")])
def test_an_answer_loses_its_question_only_to_fill_the_budget(client, answer, first):
    messages = [say("user", " jar" * 5000), say("assistant", " jar" * answer), *HELLO]
    assert (
        fit(client, {"model": DEEPSEEK, "messages": messages}, 900).json["request"]["messages"][0]["role"]
        == first
    )


def test_a_turn_that_loaded_a_tool_stays(client):
    found = [{"type": "tool_reference", "tool_name": "late"}]
    messages = [
        *HELLO,
        say("assistant", [{"type": "tool_use", "id": "a", "name": "search", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "a", "content": found}]),
        *[say("assistant", " jar" * 500), *HELLO] * 4,
    ]
    tools = [{"name": "search"}, {"name": "late", "description": "Came late", "defer_loading": True}]
    request = {"model": DEEPSEEK, "messages": messages, "tools": tools}
    fitted = fit(client, request, 1500, "messages").json
    shown = post(
        client, "inspect", {"format": "messages", "request": fitted["request"], "include": ["prompt"]}
    )
    assert (fitted["dropped"]["items"][0], "Came late" in shown.json["prompt"]) == (3, True)


def test_images_weigh_what_they_count(client):
    turn = [say("user", [image_part(image_bytes(900, 900))]), say("assistant", "A jar.")]
    fitted = fit(client, {"model": DEEPSEEK, "messages": turn * 20 + HELLO}, 8000).json
    assert 3200 <= fitted["tokens"] == count(client, fitted["request"]) <= 8000


def test_a_bare_list_on_a_named_model_and_a_recognised_format(client):
    messages = [say("user", " jar" * 500), say("assistant", "Yes."), *HELLO]
    assert fit(client, messages, 200, "auto", model=DEEPSEEK).json["request"] == {"messages": HELLO}


def test_a_stored_history_is_trimmed_and_written_out(gateway):
    first = gateway.post("responses", {"messages": [say("user", " jar" * 500)]}).json["id"]
    request = {"model": DEEPSEEK, "previous_response_id": first, "input": "And now?"}
    assert fit(gateway.client, request, 1000, "responses").json["request"] == request
    fitted = fit(gateway.client, request, 200, "responses").json
    assert not fitted["request"].get("previous_response_id")
    assert fitted["tokens"] == count(gateway.client, fitted["request"], "responses") <= 200
    assert len(gateway.rows()) == 1


@pytest.mark.parametrize(
    ("change", "status", "named"),
    [
        ({"max_tokens": 0}, 422, "max_tokens: Must be"),
        ({"max_tokens": "9"}, 422, "max_tokens: Not a valid integer"),
        ({"format": "text"}, 422, "format: Must be one of"),
        ({"strategy": "last"}, 422, "strategy: Unknown field"),
        ({"request": "Hello"}, 422, "request: Not an object or a list"),
        ({"request": {"model": DEEPSEEK, "messages": [{}]}}, 422, "messages[0].role"),
        ({"request": {"model": "other", "messages": HELLO}}, 400, "unknown model: other"),
        ({"request": {"model": DEEPSEEK, "text": "a"}}, 400, "messages"),
    ],
)
def test_a_wrong_field_is_named(client, change, status, named):
    body = {"format": "chat", "request": {"model": DEEPSEEK, "messages": HELLO}, "max_tokens": 999}
    reply = post(client, "fit", body | change)
    assert (reply.status_code, named in reply.json["error"]["message"]) == (status, True), reply.text
