"""The requests that the checks send."""

import json
import random
from collections.abc import Iterator

from tokentell.conversation import Json

ARGUMENTS = {"room": "Qx-cellar", "filter": {"size": 2, "kinds": ["jam", None]}}
SCHEMA = {"type": "object", "properties": {"Qx_room": {"type": "string"}}, "required": ["Qx_room"]}
TOOL = {"name": "stock", "description": "Qx-description"}
TOOLS = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]


def say(role: str, *texts: str, **fields: object) -> Json:
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts], **fields}


def tool_loop(*arguments: object, text: str = "", turn: int = 0, **fields: object) -> list[Json]:
    """An assistant's turn with a call for each of `arguments`, and their results."""
    ids = [f"call{turn:03}{n:02}" for n in range(len(arguments))]  # some templates insist on nine characters
    functions = ({"name": "stock", "arguments": json.dumps(value)} for value in arguments)
    calls = [{"id": id_, "type": "function", "function": f} for id_, f in zip(ids, functions, strict=True)]
    results = (say("tool", f"Qx-result{n}", tool_call_id=id_) for n, id_ in enumerate(ids))
    return [say("assistant", text, tool_calls=calls, **fields), *results]


QUESTION, ANSWER = say("user", "Qx-question"), say("assistant", "Qx-answer")

# By the quirk that fits each to a format that has no place for it: what it holds, and its messages.
WITHOUT_TOOLS = {
    "leading_system": ("a system message", [say("system", "Qx-system"), QUESTION]),
    "later_system": ("a later system message", [QUESTION, ANSWER, say("system", "Qx-reminder"), QUESTION]),
    "text_parts": (
        "texts in parts",
        [say("user", "Qx-first", "Qx-second"), say("assistant", "a", "Qx-third")],
    ),
    "adjacent_users": ("two user messages in a row", [QUESTION, say("user", "Qx-again")]),
}
WITH_TOOLS = {
    "results": ("a call and its result", [QUESTION, *tool_loop(ARGUMENTS)]),
    "text_beside_calls": ("text beside a call", [QUESTION, *tool_loop(ARGUMENTS, text="Qx-beside")]),
    "parallel_calls": ("two calls in a turn", [QUESTION, *tool_loop(ARGUMENTS, {"room": "Qx-attic"})]),
}
STRAY = {
    "stray_results": (
        "a result with no call",
        [QUESTION, ANSWER, say("tool", "Qx-stray", tool_call_id="a" * 9)],
    )
}

_CALL = {"name": "stock", "arguments": json.dumps(ARGUMENTS)}
ONE_REQUEST_THREE_WAYS: dict[str, Json] = {
    "chat": {
        "messages": [
            say("system", "Rules"),
            QUESTION,
            *tool_loop(ARGUMENTS, text="Wait", reasoning_content="Hm"),
        ],
        "tools": TOOLS,
    },
    "messages": {
        "system": "Rules",
        "messages": [
            QUESTION,
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm"},
                    {"type": "text", "text": "Wait"},
                    {"type": "tool_use", "id": "call00000", "name": "stock", "input": ARGUMENTS},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "call00000", "content": "Qx-result0"}],
            },
        ],
        "tools": [{**TOOL, "input_schema": SCHEMA}],
    },
    "responses": {
        "instructions": "Rules",
        "input": [
            QUESTION,
            {"type": "reasoning", "summary": [{"text": "Hm"}]},
            say("assistant", "Wait"),
            {"type": "function_call", "call_id": "call00000", **_CALL},
            {"type": "function_call_output", "call_id": "call00000", "output": "Qx-result0"},
        ],
        "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
    },
}


def growing(seed: int) -> Iterator[Json]:
    """An agent's requests, each a turn longer than the last."""
    dice, messages = random.Random(seed), [say("system", "Rules"), QUESTION]

    def text() -> str:
        return "".join(dice.choices(["jar", " ", "\n", "12", "罐子", ".", "e\u0301"], k=dice.randint(1, 9)))

    for turn in range(14):
        if dice.random() < 0.6:
            calls = [ARGUMENTS] * dice.choice([1, 1, 1, 2] if seed > 1 else [1])
            messages = [*messages, *tool_loop(*calls, text=text(), turn=turn, reasoning_content=text())]
        else:
            later = [say("system", text())] if dice.random() < 0.3 else []
            messages = [
                *messages,
                say("assistant", text(), reasoning_content=text()),
                *later,
                say("user", text()),
            ]
        yield {"messages": messages, "tools": TOOLS if seed % 2 else []}


def hard() -> Iterator[tuple[str, Json]]:
    """Odd and huge requests, each with its name."""

    def with_schema(schema: object) -> Json:
        return {"messages": [QUESTION], "tools": [{"function": {"name": "f", "parameters": schema}}]}

    deep: Json = {}
    for _ in range(60):
        deep = {"type": "object", "properties": {"a": deep}}
    odd = {"a": True, "b": {"type": ["string", 7]}, "c": {"$ref": "#"}, "d": {"items": [], "enum": None}}
    yield "no message", {"messages": []}
    yield "a system message alone", {"messages": [say("system", "a")]}
    yield "an assistant message alone", {"messages": [ANSWER]}
    yield "an empty result alone", {"messages": [say("tool")]}
    yield "a tool with no description or schema", with_schema(None)
    yield "a deep schema", with_schema(deep)
    yield "an odd schema", with_schema({"properties": odd, "required": 7})
    yield "odd arguments", {"messages": [QUESTION, *tool_loop({}, deep, [1], {"": None, "items": 1e300})]}
    yield "2,000 messages", {"messages": [QUESTION, ANSWER] * 1_000}
    for name, text in ("spaces", " "), ("newlines", "\n"), ("one letter", "a"), ("markup", "{{%s}}\0<|>"):
        yield f"1 MB of {name}", {"messages": [say("user", text * (1_000_000 // len(text)))]}
    yield "half an emoji", {"messages": [say("user", "a\ud83e")]}
