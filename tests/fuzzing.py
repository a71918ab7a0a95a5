"""Seeded damage to requests and to an engine's chunks."""

import base64
import copy
import json

from conformance.check import as_messages, as_responses
from engine import DONE, call_delta, delta, finish, usage
from support import REQUESTS, image_bytes, image_part, say, text_parts

_PNG = image_part(image_bytes(30, 30))["image_url"]["url"]
_IMAGES = [base64.b64encode(image_bytes(9, 9, kind)).decode() for kind in ("PNG", "JPEG", "GIF", "WEBP")]
_FILE = {"filename": "a.txt", "file_data": "data:text/plain;base64,amFy"}
_SCHEMA = {
    "type": "object",
    "$defs": {"n": {"anyOf": [{"enum": [1, None], "type": ["integer", "null"]}, {"$ref": "#"}]}},
    "properties": {
        "a": {"$ref": "#/$defs/n", "default": 1},
        "b": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["a"],
}
_SHAPE = {"type": "json_schema", "name": "n", "schema": _SCHEMA}
_CUSTOM = {"name": "sh", "format": {"type": "grammar", "definition": "a"}}

_CHAT = {
    "messages": [
        say(
            "user",
            [{"type": "image_url", "image_url": {"url": _PNG}}, {"type": "file", "file": _FILE}],
            name="n",
        ),
        say("assistant", None, function_call={"name": "f", "arguments": "{}"}, refusal="no"),
        say("function", [{"type": "tool_reference", "name": "f"}], name="f"),
        say(
            "assistant",
            "",
            tool_calls=[{"id": "a", "type": "custom", "custom": {"name": "sh", "input": "ls"}}],
        ),
        say("tool", text_parts("a", "b"), tool_call_id="a"),
    ],
    "functions": [{"name": "f", "parameters": _SCHEMA}],
    "tools": [{"type": "custom", "custom": _CUSTOM}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "response_format": {"type": "json_schema", "json_schema": _SHAPE},
    "chat_template_kwargs": {"enable_thinking": False},
    "stream_options": {"include_usage": True},
    "stop": ["x"],
    "max_tokens": 9,
    "temperature": 0.5,
    "n": 1,
    "logit_bias": {"1": 1},
    "modalities": ["text"],
}
_BLOCKS = [
    *({"type": "image", "source": {"type": "base64", "data": data}} for data in _IMAGES),
    {"type": "document", "title": "t", "source": {"type": "content", "content": text_parts("a")}},
    {"type": "document", "source": {"type": "text", "data": "a"}},
    {"type": "search_result", "title": "t", "source": "s", "content": text_parts("a")},
    {"type": "tool_reference", "tool_name": "f"},
]
_SAID = [
    {"type": "thinking", "thinking": "a", "signature": ""},
    {"type": "server_tool_use", "id": "b", "name": "web_search", "input": {"q": 1}},
    {"type": "tool_search_tool_result", "content": {"tool_references": _BLOCKS[-1:]}},
    {"type": "mcp_tool_result", "content": "a"},
    {"type": "compaction", "content": "a"},
    {"type": "tool_use", "id": "a", "name": "f", "input": {"a": [1]}},
]
_MESSAGES = {
    "system": text_parts("x-anthropic-billing-header: a\nb"),
    "messages": [
        say("user", _BLOCKS),
        say("assistant", _SAID),
        say("user", [{"type": "tool_result", "tool_use_id": "a", "content": _BLOCKS}]),
    ],
    "tools": [{"name": "f", "input_schema": _SCHEMA, "defer_loading": True}, {"type": "web_search_1"}],
    "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": True},
    "thinking": {"type": "adaptive"},
    "output_config": {"effort": "low", "format": _SHAPE},
    "stop_sequences": ["x"],
}
_FUNCTION = {"type": "function", "name": "f", "parameters": _SCHEMA}
_RESPONSES = {
    "instructions": "a",
    "input": [
        say("user", [{"type": "input_image", "image_url": _PNG}, {"type": "input_file", **_FILE}]),
        {"type": "reasoning", "summary": text_parts("a")},
        {"type": "web_search_call", "action": {"query": "a"}},
        {"type": "function_call", "call_id": "a", "namespace": "n", "name": "f", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "b", "name": "sh", "input": "ls"},
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "tool_search_call", "call_id": "d", "arguments": {}},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "a"}]},
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "a"}]},
        {"type": "tool_search_output", "call_id": "d", "tools": [_FUNCTION]},
    ],
    "tools": [
        {"type": "namespace", "name": "n", "tools": [_FUNCTION]},
        {"type": "custom", **_CUSTOM},
        {"type": "tool_search", "parameters": _SCHEMA},
    ],
    "reasoning": {"effort": "none"},
    "text": {"format": _SHAPE},
    "tool_choice": "required",
    "metadata": {},
}
_LONG = {"messages": [say(role, "Keep it tidy. " * 200) for role in ["user", "assistant"] * 3 + ["user"]]}
_PLAIN = [*REQUESTS.values(), _LONG]

SEEDS = {
    "chat": ([_CHAT], _PLAIN),
    "messages": ([_MESSAGES], list(map(as_messages, _PLAIN))),
    "responses": ([_RESPONSES], list(map(as_responses, _PLAIN))),
}
ENDPOINTS = {
    "/v1/tokenize": "chat",
    "/v1/tokenize/batch": "chat",
    "/v1/inspect": "chat",
    "/v1/fit": "auto",
    "/v1/split": "chat",
    "/v1/chat/completions": "chat",
    "/v1/messages/count_tokens": "messages",
    "/v1/messages": "messages",
    "/v1/responses/input_tokens": "responses",
    "/v1/responses": "responses",
}
CHUNKS = [
    delta(role="assistant", reasoning_content="a"),
    delta(content="b"),
    call_delta(0, '{"a"', "f"),
    call_delta(1, '{"input": "ls"}', "sh"),
    call_delta(0, ": 1}"),
    finish("tool_calls", stop_reason="x"),
    usage(completion_tokens_details={"reasoning_tokens": 1}),
]

_ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    2**63,
    10**30,
    "",
    " ",
    "\0",
    "\ud83e",
    "<|im_end|>",
    "{",
    "a" * 999,
    [],
    {},
    [[]],
    [{}],
]
_BYTES = [b"", b'"', b"\\", b"{", b"]", b",", b"\xff", b"\0", b"\n", b"\\ud800", b"1e999", b"[" * 200]


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from places(child)


_PARTS = [(key, holder[key]) for holder, key in places([_CHAT, _MESSAGES, _RESPONSES, CHUNKS])]


def damaged(dice, value):
    value = json.loads(json.dumps(value))
    for _ in range(dice.choice([1, 1, 1, 2, 3, 8])):
        holder, key = dice.choice(list(places(value)) or [([0], 0)])
        name, part = copy.deepcopy(dice.choice(_PARTS))
        match dice.randrange(5):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(dice.choice(_ODD))
            case 2:  # what another place has under this name
                holder[key] = copy.deepcopy(dice.choice([v for k, v in _PARTS if k == key] or _ODD))
            case 3 if isinstance(holder, list):
                holder.insert(dice.randint(0, len(holder)), copy.deepcopy(dice.choice([holder[key], part])))
            case 3:
                holder[str(name)] = part
            case 4:
                holder[key] = (
                    _spliced(dice, holder[key], ["", "A", "/"]) if type(holder[key]) is str else part
                )
    return value


def damaged_request(dice, model_ids):
    path = dice.choice(list(ENDPOINTS))
    body = dice.choice(dice.choice(SEEDS.get(ENDPOINTS[path]) or dice.choice(list(SEEDS.values()))))
    if path.endswith("fit"):
        body = {"format": "auto", "request": body, "max_tokens": dice.randrange(1, 2000)}
    elif path.endswith("split"):
        body = {"text": json.dumps(body, ensure_ascii=False, indent=1), "max_tokens": dice.randrange(1, 99)}
    elif path.endswith("inspect"):
        body = {
            "format": "chat",
            "previous": body,
            "request": body,
            "include": ["pieces"],
            "efforts": ["none"],
        }
    elif path.endswith("batch"):
        body = {"items": [body, "a"], "format": dice.choice([None, "auto"]), "totals": True}
    else:
        body = body | {"stream": dice.random() < 0.5}
    data = json.dumps(damaged(dice, {"model": dice.choice(model_ids), **body})).encode()
    return path, _spliced(dice, data, _BYTES) if dice.random() < 0.15 else data


def damaged_stream(dice):
    data = b"".join(b"data: %s\n\n" % json.dumps(chunk).encode() for chunk in damaged(dice, CHUNKS)) + DONE
    data = _spliced(dice, data, _BYTES) if dice.random() < 0.2 else data
    cut = dice.randrange(1, len(data))
    return [data[:cut], data[cut:]]


def _spliced(dice, text, insertions):
    start = dice.randint(0, len(text))
    return text[:start] + dice.choice(insertions) + text[start + dice.choice([0, 1, 1, 9, 999]) :]
