"""A request's own options shape its prompt, and every way of counting gives the number that is billed."""

import json
import zlib

import pytest
from click.testing import CliRunner

from engine import answer
from gateway import PATHS, SPELLINGS
from support import (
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
    prompt_text,
    result,
    say,
    text_parts,
)
from tokentell import Counter, InvalidRequest, Settings
from tokentell.cli import main

COUNTS = {
    "chat": "/v1/tokenize",
    "messages": "/v1/messages/count_tokens",
    "responses": "/v1/responses/input_tokens",
}
TOOLS = [function(name, description=f"Does {name}", parameters={"type": "object"}) for name in "fg"]
WITH_TOOLS = {"messages": HELLO, "tools": TOOLS}
FORCED = {"type": "function", "function": {"name": "g"}}


@pytest.fixture
def every_way(gateway, models_dir, tmp_path):
    """What each way in makes of one body: a number, or the message of its refusal."""

    def over_http(response, *path):
        if response.status_code != 200:
            return response.json["error"]["message"].removeprefix("request: ")
        value = response.json
        for step in path:
            value = value[step]
        return value

    def in_python(body, format_name):
        try:
            return Counter(Settings(models_dir=models_dir)).count_request(body, format_name)
        except InvalidRequest as error:
            return str(error)

    def outcomes(format_name, fields):
        body, post = {"model": DEEPSEEK, **fields}, gateway.client.post
        env = {"TOKENTELL_MODELS_DIR": str(models_dir), "TOKENTELL_DATA_DIR": str(tmp_path)}
        printed = CliRunner().invoke(main, ["count", "--request", format_name], json.dumps(body), env).output
        billed = "prompt_tokens" if format_name == "chat" else "input_tokens"
        found = {
            "count": over_http(
                post(COUNTS[format_name], json=body), "tokens" if format_name == "chat" else billed
            ),
            "bill": over_http(post(PATHS[format_name], json=body), "usage", billed),
            "inspect": over_http(
                post("/v1/inspect", json={"format": format_name, "request": body}), "tokens"
            ),
            "python": in_python(body, format_name),
            "command": int(printed)
            if printed.strip().isdigit()
            else printed.strip().removeprefix("Error: ").removeprefix("-: "),
        }
        if format_name == "chat":
            (item,) = post("/v1/tokenize/batch", json={"model": DEEPSEEK, "items": [body]}).json["results"]
            found["batch"] = item.get("tokens") or item["error"]["message"]
        return found

    return outcomes


@pytest.mark.parametrize(
    ("format_name", "fields"),
    [
        ("chat", {"reasoning_effort": "none"}),
        ("chat", {"thinking": {"type": "disabled"}}),
        ("chat", {"chat_template_kwargs": {"thinking": False}}),
        ("chat", {"chat_template_kwargs": {"reasoning_effort": "low", "not_its_option": "x" * 99}}),
        ("messages", {"output_config": {"effort": "low"}}),
        ("messages", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("responses", {"reasoning": {"effort": "minimal"}}),
    ],
    ids=str,
)
def test_every_way_of_counting_gives_the_bill(every_way, format_name, fields):
    found = every_way(format_name, SPELLINGS[format_name]({"messages": HELLO}) | fields)
    assert found == dict.fromkeys(found, 5)  # the start, the user's mark, Hello, and the reply's two


@pytest.mark.parametrize(
    ("format_name", "body", "looks_like"),
    [
        ("chat", {"messages": HELLO, "system": "Rules"}, "Messages"),
        ("chat", {"messages": HELLO, "instructions": "Rules"}, "Responses"),
        ("chat", {"input": HELLO, "tools": [{"type": "function", "name": "f"}]}, "Responses"),
        ("messages", {"messages": HELLO, "instructions": "Rules"}, "Responses"),
        ("messages", {"input": "Hello"}, "Responses"),
        ("messages", {"messages": HELLO, "functions": [{"name": "f"}]}, "Chat Completions"),
        ("responses", {"messages": HELLO}, "Chat Completions"),
        ("responses", {"messages": HELLO, "system": [{"type": "text", "text": "Rules"}]}, "Messages"),
    ],
    ids=range(8),
)
def test_a_body_in_another_format_is_refused_alike_on_every_way_in(
    every_way, gateway, format_name, body, looks_like
):
    (message,) = set(every_way(format_name, body).values())
    assert f"It looks like {looks_like} (" in message
    assert gateway.engine.requests == []


def test_another_formats_field_is_refused_though_the_rest_is_remembered(gateway):
    chat = {"messages": [say("user", " jar" * 9000)]}
    assert gateway.post(chat=chat).status_code == 200
    assert gateway.post(chat=chat, system="Rules").status_code == 400
    assert gateway.post(chat=chat, system="", instructions=None).status_code == 200


@pytest.mark.parametrize("format_name", PATHS)
@pytest.mark.parametrize("fields", [{"parts": [{"text": "Hi"}]}, {"text": "Hi"}], ids=str)
def test_a_message_whose_content_is_in_another_field_is_refused(client, format_name, fields):
    items = {"input" if format_name == "responses" else "messages": [{"role": "user", **fields}]}
    response = client.post(COUNTS[format_name], json={"model": DEEPSEEK, **items})
    assert response.status_code == 422
    assert "its content would be lost" in response.text


@pytest.mark.parametrize(("format_name", "field"), [("messages", "messages"), ("responses", "input")])
def test_chats_reasoning_field_is_read_in_the_other_formats(catalogue, format_name, field):
    tools = SPELLINGS[format_name](WITH_TOOLS)["tools"]
    body = {field: [*HELLO, say("assistant", "Hi", reasoning_content="Qx-thought"), *HELLO], "tools": tools}
    assert "Qx-thought" in prompt_text(catalogue.find(DEEPSEEK), body, format_name)


@pytest.mark.parametrize(
    ("fields", "reply"),
    [
        ({"thinking": {"type": "disabled"}}, {"input_tokens": 84, "input_tokens_as_sent": 5}),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, {"input_tokens": 84}),
        ({"tool_choice": {"type": "none"}}, {"input_tokens": 84}),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}}, {"input_tokens": 5}),
    ],
    ids=range(4),
)
def test_count_tokens_leaves_thinking_out_and_says_what_would_be_billed(gateway, fields, reply):
    assert gateway.post("messages", path=COUNTS["messages"], **fields).json == reply
    assert gateway.usage("messages", **fields)[0] == reply.get("input_tokens_as_sent", reply["input_tokens"])


def test_not_even_a_wrong_value_in_them_stops_that_count(gateway):
    reply = gateway.post("messages", path=COUNTS["messages"], thinking=True, tool_choice="auto")
    assert reply.json == {"input_tokens": 84}


@pytest.mark.parametrize(
    ("kwargs", "effort", "tokens"),
    [
        ({"thinking": True}, "none", 84),
        ({"enable_thinking": True}, "none", 84),
        ({"reasoning_effort": "minimal"}, "max", 5),
    ],
)
def test_template_kwargs_win_over_the_effort(gateway, kwargs, effort, tokens):
    assert gateway.usage(chat_template_kwargs=kwargs, reasoning_effort=effort)[0] == tokens


def test_an_effort_that_inspect_tries_replaces_the_requests_own(gateway):
    need(gateway.catalogue, NEMOTRON)
    low, none = ({"messages": HELLO, "reasoning_effort": effort} for effort in ("low", "none"))
    (tried,) = gateway.inspect(low, model=NEMOTRON, efforts=["none"]).json["options"]
    assert tried["tokens"] == gateway.usage(chat=none, model=NEMOTRON)[0]


def test_and_tool_choice_where_the_format_writes_it(gateway):
    need(gateway.catalogue, K3)
    fields = {"model": K3, "tool_choice": {"type": "any"}}
    counted = gateway.post("messages", WITH_TOOLS, path=COUNTS["messages"], **fields).json
    assert counted["input_tokens"] == gateway.tokens(WITH_TOOLS, K3)
    assert (
        counted["input_tokens_as_sent"]
        == gateway.usage("messages", WITH_TOOLS, **fields)[0]
        > counted["input_tokens"]
    )


def test_a_schema_that_the_prompt_holds_has_to_be_paid_for(gateway, accounts):
    need(gateway.catalogue, K3)
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"description": " jar" * 100_000}}}
    one_cent = accounts.keys.create("", 10**7)
    assert gateway.post(model=K3, key=one_cent, response_format=shape).status_code == 402
    assert gateway.engine.requests == []


@pytest.mark.parametrize(
    ("kwargs", "sent"),
    [
        ({"clear_thinking": False, "other": 1}, {"clear_thinking": False}),
        ({"thinking": False}, {"enable_thinking": False}),
        ({"reasoning_effort": "low"}, {"reasoning_effort": "high"}),  # the nearest that it has
        ({"clear_thinking": None, "messages": [], "add_generation_prompt": False}, {}),
    ],
    ids=str,
)
def test_template_kwargs_are_passed_on_where_the_model_has_the_option(gateway, kwargs, sent):
    need(gateway.catalogue, GLM)
    gateway.post(model=GLM, chat_template_kwargs=kwargs)
    defaults = {"enable_thinking": True, "reasoning_effort": "max", "clear_thinking": True}
    assert gateway.engine.last["chat_template_kwargs"] == defaults | sent


def test_a_value_that_the_option_does_not_have_is_refused(gateway):
    response = gateway.post(chat_template_kwargs={"reasoning_effort": 0.5})
    assert response.status_code == 400
    assert (
        'chat_template_kwargs.reasoning_effort: must be one of "high", "low", "max"'
        in response.json["error"]["message"]
    )


def test_an_added_models_options_are_the_variables_that_its_template_reads(own_model):
    client = own_model("{{ bos_token }}{{ persona }}{{ messages[0].content }}")
    kwargs = {"persona": "Ada", "bos_token": "not the caller's", "unread": "x"}
    body = {"model": "own", "messages": HELLO, "chat_template_kwargs": kwargs}
    assert client.post("/v1/tokenize", json=body).json["tokens"] == len("AdaHello")


@pytest.mark.parametrize(
    ("choice", "kept"),
    [("auto", TOOLS), ("required", TOOLS), ("none", []), (FORCED, TOOLS[1:])],
    ids=range(4),
)
@pytest.mark.parametrize("is_detected", [True, False])
def test_sglang_renders_only_the_tools_that_can_be_called(gateway, choice, kept, is_detected):
    if is_detected:
        gateway.engine.owned_by = "sglang"
    else:
        gateway.set(engine_type="sglang")
    chat = WITH_TOOLS | {"tool_choice": choice}
    assert (
        gateway.usage(chat=chat)[0]
        == gateway.tokens(chat)
        == gateway.tokens({"messages": HELLO, "tools": kept})
    )
    assert gateway.engine.last.get("tools", []) == kept


def test_vllm_renders_them_all(gateway):
    assert gateway.usage(chat=WITH_TOOLS, tool_choice="none")[0] == gateway.tokens(WITH_TOOLS)
    assert gateway.engine.last["tools"] == TOOLS


@pytest.mark.parametrize("owned_by", ["sglang", "llamacpp"])
def test_other_engines_are_sent_a_bare_tool_filled_in(gateway, owned_by):
    gateway.engine.owned_by = owned_by
    filled = [function(description="", parameters={"type": "object", "properties": {}})]
    billed, _ = gateway.usage(chat={"messages": HELLO, "tools": [function()]})
    assert gateway.engine.last["tools"] == filled
    assert billed == gateway.tokens({"messages": HELLO, "tools": filled})


def test_a_large_photo_is_never_why_a_prompt_is_too_long(gateway):
    need(gateway.catalogue, MIMO)
    gateway.set(MIMO, context_window=1000)
    words = {"messages": [say("user", "Look")]}
    photo = {"messages": [say("user", [*text_parts("Look"), image_part(image_bytes(4032, 3024))])]}
    assert gateway.usage(chat=photo, model=MIMO)[0] == gateway.tokens(words, MIMO) + 144 * 108
    assert gateway.engine.last["max_tokens"] == 1000 - gateway.tokens(words, MIMO)


def test_nor_are_more_pixels_than_the_cache_matches(gateway):
    need(gateway.catalogue, MIMO)
    png = bytearray(image_bytes(9, 9))
    png[16:24] = (9_000).to_bytes(4) * 2
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    tokens, _ = gateway.usage(chat={"messages": [say("user", [image_part(png)] * 160)]}, model=MIMO)
    assert tokens > 160 * 322 * 322 > 16_000_000


def test_drift_is_recorded_on_every_call_without_an_image(gateway):
    need(gateway.catalogue, MIMO)
    gateway.engine.script = answer(prompt=7)
    gateway.post(reasoning_effort="none")
    gateway.post()
    gateway.post(
        chat={"messages": [*HELLO, calling(call("a")), result("a", [image_part(image_bytes(9, 9))])]},
        model=MIMO,
    )
    assert [row.drift_tokens for row in gateway.rows()] == [7 - 5, 7 - 84, None]
    assert "drift" not in gateway.client.get("/v1/usage").text  # the engine's figures are the operator's
