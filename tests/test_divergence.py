"""Each cause of a miss is planted, and found again: by /v1/inspect, on live calls, and by the command."""

import copy
import time

import anthropic.types
import openai.types.responses
import pytest

from gateway import events
from support import (
    COUNTED,
    DEEPSEEK,
    GLM,
    HELLO,
    K3,
    MIMO,
    NEMOTRON,
    call,
    calling,
    function,
    image_bytes,
    image_part,
    need,
    on_both_databases,
    result,
    say,
    text_parts,
)

BLOCK, PRO = 1568, "DeepSeek-V4-Pro-0813-3BIT-REAP"
RULES = "Keep the pantry tidy. " * 800
TOOLS = [function(name, description=f"Does {name}", parameters={"type": "object"}) for name in "fgh"]
BEFORE = {
    "messages": [
        say("system", "It is 09:41."),
        say("user", "First"),
        say("assistant", "One"),
        say("user", [*text_parts("Second"), image_part(image_bytes(30, 30))]),
        calling(call("a", arguments='{"shelf": 1}')),
        result("a", RULES),
    ],
    "tools": TOOLS,
}


def changed(start, end, *messages):
    return {**BEFORE, "messages": [*BEFORE["messages"][:start], *messages, *BEFORE["messages"][end:]]}


def with_tools(*tools):
    return {**BEFORE, "tools": list(tools)}


PLANTED = {
    "a clock": (changed(0, 1, say("system", "It is 09:42.")), "system_changed", "", "request messages[0]"),
    "no system": (changed(0, 1), "system_changed", "", "previous messages[0]"),
    "a tool edited": (
        with_tools(TOOLS[0], function("g"), TOOLS[2]),
        "tools_changed",
        "changed",
        "request tools[1]",
    ),
    "a tool added": (with_tools(*TOOLS, function("i")), "tools_changed", "added", "request tools[3]"),
    "a tool removed": (with_tools(TOOLS[0], TOOLS[2]), "tools_changed", "removed", "previous tools[1]"),
    "no tools": (with_tools(), "tools_changed", "removed", "previous tools[0]"),
    "tools reordered": (
        with_tools(TOOLS[0], *TOOLS[:0:-1]),
        "tools_changed",
        "reordered",
        "request tools[1]",
    ),
    "an edit": (changed(2, 3, say("assistant", "Two")), "messages_changed", "edited", "request messages[2]"),
    "a role": (changed(2, 3, say("user", "One")), "messages_changed", "edited", "request messages[2]"),
    "an insertion": (changed(2, 2, *HELLO), "messages_changed", "edited", "request messages[2]"),
    "an argument": (
        changed(4, 5, calling(call("a", arguments='{"shelf": 2}'))),
        *("messages_changed", "edited", "request messages[4]"),
    ),
    "a trimmed start": (changed(1, 3), "messages_changed", "trimmed", "previous messages[1]"),
    "a sliding window": (
        {**BEFORE, "messages": [*changed(1, 3)["messages"], say("assistant", "Two"), *HELLO]},
        *("messages_changed", "trimmed", "previous messages[1]"),
    ),
    "an image": (
        changed(3, 4, say("user", [*text_parts("Second"), image_part(image_bytes(30, 31))])),
        *("image_changed", "", "request messages[3].content[1]"),
    ),
    "no image": (
        changed(3, 4, say("user", "Second")),
        "image_changed",
        "",
        "previous messages[3].content[1]",
    ),
    "thinking": (BEFORE | {"reasoning_effort": "none"}, "reasoning_effort_changed", "", None),
}


def divergence(gateway, before, after, model=DEEPSEEK):
    response = gateway.inspect(after, previous=before, model=model)
    assert response.status_code == 200, response.text
    return response.json["divergence"]


def place_of(found):
    return found["place"] and f"{found['place']['in']} {found['place']['path']}"


@pytest.mark.parametrize("model_id", COUNTED)
def test_each_planted_cause_is_found_in_its_place(gateway, model_id):
    need(gateway.catalogue, model_id)
    for name, (after, cause, word, place) in PLANTED.items():
        found = divergence(gateway, BEFORE, after, model_id)
        assert (name, found["cause"], word in found["detail"], place_of(found)) == (name, cause, True, place)
    for after in BEFORE, changed(9, 9, calling(call("b")), result("b")):
        assert divergence(gateway, BEFORE, after, model_id) is None


def test_the_token_the_excerpts_and_the_loss_are_those_of_a_real_call(gateway):
    before, after = (
        {"messages": [say("user", " jar" * 2000 + word + " jar" * 3000)]} for word in (" old", " new")
    )
    found = divergence(gateway, before, after)
    assert found["token"] == 81 + 2000  # of DeepSeek's 83 tokens of framing, 2 follow the text
    assert found["excerpt"] == {
        "shared": (" jar" * 10 + " ")[1:],
        "previous": ("old" + " jar" * 20)[:80],
        "request": ("new" + " jar" * 20)[:80],
    }
    cached = [gateway.usage(chat=chat)[1] for chat in (before, before, after)]
    assert found["cached_tokens_lost"] == cached[1] - cached[2] == 2 * BLOCK
    assert (
        found["lost_nanodollars"] == gateway.rows()[2].cost_nanodollars - gateway.rows()[1].cost_nanodollars
    )


def test_another_model(gateway):
    body = {"format": "chat", "previous": {**BEFORE, "model": PRO}, "request": {**BEFORE, "model": DEEPSEEK}}
    found = gateway.client.post("/v1/inspect", json=body).json["divergence"]
    assert (found["cause"], found["token"], found["excerpt"]["previous"]) == ("model_changed", 0, PRO)
    assert found["cached_tokens_lost"] == gateway.tokens(BEFORE) // BLOCK * BLOCK


def test_white_space_at_the_end_of_a_text(gateway):
    for number, cause in (0, "system_changed"), (1, "messages_changed"), (5, "messages_changed"):
        after = copy.deepcopy(BEFORE)
        after["messages"][number]["content"] += "\n"
        found = divergence(gateway, BEFORE, after)
        assert (found["cause"], place_of(found)) == (cause, f"request messages[{number}]")


@pytest.mark.parametrize("model_id", [GLM, NEMOTRON])
def test_reasoning_that_the_template_drops(gateway, model_id):
    need(gateway.catalogue, model_id)
    before = changed(4, 5, BEFORE["messages"][4] | {"reasoning_content": "I should look."})
    found = divergence(gateway, before, {**before, "messages": before["messages"] + HELLO}, model_id)
    assert (found["cause"], place_of(found)) == ("reasoning_dropped", "previous messages[4]")
    assert (
        divergence(gateway, before, BEFORE, model_id)["cause"] == "messages_changed"
    )  # the client dropped it


def test_a_change_that_the_template_never_writes_is_no_cause(gateway):
    need(gateway.catalogue, GLM)
    assert (
        divergence(gateway, changed(2, 3, say("assistant", "One", reasoning_content="Hm")), BEFORE, GLM)
        is None
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tool_choice": "required"}, "tool_choice_changed"),
        ({"response_format": {"type": "json_object"}}, "response_format_changed"),
    ],
)
def test_a_constraint_is_a_cause_only_where_the_format_writes_it(gateway, change, cause):
    need(gateway.catalogue, K3)
    assert divergence(gateway, BEFORE, BEFORE | change, DEEPSEEK) is None
    found = divergence(gateway, BEFORE, BEFORE | change, K3)
    assert found["cause"] == cause
    assert found["cached_tokens_lost"] == 0  # it is written last


THINKING = calling(call("a")) | {"reasoning_content": RULES}
TURN = [say("assistant", "So."), *HELLO]


@pytest.mark.parametrize(
    ("before", "after", "cause", "place"),
    [
        (
            [*HELLO, THINKING, result("a", "")],
            [*HELLO, THINKING, result("a", ""), *HELLO],
            "reasoning_dropped",
            "previous messages[1]",
        ),
        (
            [*HELLO, say("assistant", f"Say yes. {RULES}"), say("user", "yes")],
            [*HELLO, say("assistant", f"Say yes! {RULES}"), say("user", "yes"), *TURN],
            *("messages_changed", "request messages[1]"),
        ),
        (HELLO, [say("user", "Hello "), *TURN], "messages_changed", "request messages[0]"),
        (
            [say("user", [image_part(image_bytes(9, 9)), *text_parts(RULES)])],
            [say("user", [*text_parts(RULES), image_part(image_bytes(9, 9))])],
            *("image_changed", "request messages[0].content[1]"),
        ),
        (
            [*HELLO, THINKING, result("a")],
            [*HELLO, calling(call("a")), result("a")],
            "messages_changed",
            "previous messages[1]",
        ),
    ],
    ids=[
        "an empty result",
        "a text that an earlier one holds",
        "a last space",
        "a moved image",
        "stripped reasoning",
    ],
)
def test_changes_that_no_found_text_follows(gateway, before, after, cause, place):
    need(gateway.catalogue, GLM)
    found = divergence(gateway, {"messages": before}, {"messages": after}, GLM)
    assert found["cause"] == cause
    assert place_of(found) == place


def test_a_tool_added_after_one_that_holds_the_users_text(gateway):
    before = {"messages": [say("user", "Does")], "tools": TOOLS[:1]}
    after = {"messages": [*before["messages"], *TURN], "tools": TOOLS}
    assert place_of(divergence(gateway, before, after)) == "request tools[1]"


def test_a_template_that_moves_earlier_content(gateway, own_model):
    gateway.client = own_model(
        "{% for m in messages %}{{ 'Last: ' if loop.last }}{{ m.content }}\n{% endfor %}"
    )
    found = divergence(
        gateway, {"messages": HELLO}, {"messages": [*HELLO, say("assistant", "a"), *HELLO]}, "own"
    )
    assert (found["cause"], found["token"], place_of(found)) == ("framing_changed", 0, "request messages[0]")


def test_what_is_easily_mistaken(gateway):
    def found(before, after, **more):
        answer = divergence(
            gateway, {"messages": before, "tools": TOOLS}, {"messages": after, "tools": TOOLS} | more, GLM
        )
        return answer and (answer["cause"], "trimmed" in answer["detail"], place_of(answer))

    need(gateway.catalogue, GLM)
    long, ok, go = say("user", RULES), say("assistant", "ok"), say("user", "go")
    system = [say("system", RULES), go]
    assert found(system, [say("system", "a"), go], tools=[*TOOLS, function("i")])[2] == "request tools[3]"
    assert found([long], [say("user", text_parts(RULES, "more"))])[0] == "messages_changed"
    assert (
        found([long], [say("user", [*text_parts(RULES), image_part(image_bytes(9, 9))])])[0]
        == "image_changed"
    )
    assert found([say("user", f"{RULES}x")], [say("user", text_parts(RULES, "x"))]) is None
    inline = [long, calling(call("a")) | {"content": "<think>Hm</think>Wait"}, result("a")]
    assert found(inline, [*inline, ok, go]) == ("reasoning_dropped", False, "previous messages[1]")
    edit = found([long, ok, say("user", "stop"), ok, go], [long, ok, go, ok, go])
    assert edit == ("messages_changed", False, "request messages[2]")


def test_a_trimmed_message_that_left_no_text(gateway, own_model):
    gateway.client = own_model("{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}")
    found = divergence(gateway, {"messages": [*HELLO, calling(call("a"))]}, {"messages": HELLO}, "own")
    assert (found["cause"], place_of(found)) == ("messages_changed", "previous messages[1]")


def test_a_prompt_shorter_than_one_block(gateway):
    found = divergence(gateway, {"messages": HELLO}, {"messages": [*HELLO, say("assistant", RULES), *HELLO]})
    assert (found["cause"], found["cached_tokens_lost"]) == ("shorter_than_one_block", 0)


def live(gateway, format_name, chat, reply_id, **fields):
    """The diagnosis, as the SDK's own types take it."""
    if format_name == "messages":
        response = gateway.post("messages", chat, diagnostics={"previous_message_id": reply_id}, **fields)
        message = events(response)[0]["message"] if fields.get("stream") else response.json
        found = anthropic.types.Message.model_validate(message).diagnostics
        return found and found.cache_miss_reason.to_dict()
    response = gateway.post(
        "responses", chat, prompt_cache_options={"comparison_response_id": reply_id}, **fields
    )
    whole = events(response)[-1]["response"] if fields.get("stream") else response.json
    return openai.types.responses.Response.model_validate(whole).prompt_cache_diagnostics.to_dict()


@pytest.mark.parametrize("stream", [False, True])
def test_live_calls_give_the_same_causes_in_the_sdks_words(gateway, stream):
    need(gateway.catalogue, MIMO)
    fields = {"model": MIMO, "stream": stream}
    first = gateway.post("messages", BEFORE, model=MIMO).json["id"]
    for name, theirs in {
        "a clock": ("system_changed", "input_changed"),
        "tools reordered": ("tools_changed", "tools_changed"),
        "an edit": ("messages_changed", "input_changed"),
        "a trimmed start": ("messages_changed", "context_compacted"),
        "an image": ("messages_changed", "input_changed"),
    }.items():
        after, cause, *_ = PLANTED[name]
        claude, gpt = (live(gateway, api, after, first, **fields) for api in ("messages", "responses"))
        assert (claude["type"], gpt["reason"], claude["cause"], gpt["cause"]) == (*theirs, cause, cause)
        assert (
            claude["cache_missed_input_tokens"]
            == gpt["cache_missed_tokens"]
            == gateway.tokens(after, MIMO) // BLOCK * BLOCK
        )
    assert (
        live(gateway, "messages", BEFORE, first, thinking={"type": "disabled"}, **fields)["type"]
        == "unavailable"
    )
    assert live(gateway, "messages", BEFORE, first, **fields) is None
    assert live(gateway, "responses", BEFORE, first, **fields) == {"type": "cache_hit"}


@on_both_databases
def test_only_this_keys_recent_calls_are_found_and_no_text_is_kept(gateway, accounts, monkeypatch):
    def kinds(reply_id, **fields):
        return [live(gateway, api, chat, reply_id, **fields)["type"] for api in ("messages", "responses")]

    chat, missing = {"messages": HELLO}, ["previous_message_not_found", "comparison_response_not_found"]
    first = gateway.post("responses", {"messages": [say("user", "my diagnosis")]}).json["id"]
    assert kinds(first) == ["messages_changed", "cache_miss"]
    assert kinds(first, key="other") == kinds("msg_\0") == missing
    with accounts.database.reading() as connection:
        assert not any(
            b"diagnosis" in data for (data,) in connection.exec_driver_sql("SELECT data FROM fingerprints")
        )
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert kinds(first) == missing
    with accounts.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM fingerprints").scalar() == 2
