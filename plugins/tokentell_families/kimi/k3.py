"""The Kimi K3 prompt.

It is markup, and each tag name, attribute and text is encoded on its own. Only the markup's four
marks are special tokens, so nothing that a caller writes can become one. Reasoning is never dropped.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from tokentell.plugin import (
    Conversation,
    Json,
    Message,
    Options,
    Quirks,
    Renderer,
    Segment,
    Tool,
    ToolCall,
    stray_result,
)

K3_SPECIAL_TOKENS = {"<|end_of_msg|>": 163_586, "<|open|>": 163_587, "<|close|>": 163_588, "<|sep|>": 163_589}

_END, _OPEN, _CLOSE, _SEPARATOR = map(Segment, K3_SPECIAL_TOKENS)
_TOOLS = "# Tools\nHere are the available tools, described in JSONSchema.\n\n```json\n{}\n```"
_EFFORT = (
    "`thinking_effort` guides on how much to think in your thinking channel (not including the response "
    "channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`."
)
_TOOL_CHOICE = "The system is invoked with `tool_choice={}`.\nYou MUST {} tools in the next message."
_RESPONSE_FORMAT = (
    "The system is invoked with `response_format={}`.\nYour response must be raw JSON data without markdown "
    "code blocks (```json) or any additional formatting."
)
_SCHEMA = "\nThe JSON data must match the following schema:\n```json\n{}\n```"
_TYPE_NAMES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
    dict: "object",
    list: "array",
}

_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


class K3Renderer(Renderer):
    writes_finished = True
    quirks = Quirks(
        named_results=True,
        writes_tool_choice=True,
        writes_response_format=("vllm", "sglang"),
        prefill="ignores",
        turn_start='<|open|>message role="assistant"',
        looks_ahead_for=(),
    )

    def adapt(self, conversation: Conversation) -> Conversation:
        """Sort the results, fill the tools in, and join each assistant message's texts.

        vLLM's two front ends differ over a bare tool, and over whether such texts are encoded apart.
        """
        adapted = super().adapt(conversation)
        messages = tuple(map(_with_one_text, _with_results_in_call_order(adapted.messages)))
        return Conversation(messages, tuple(map(Tool.filled_in, adapted.tools)))

    def engine_fields(self, options: Options) -> Json:
        """Repeat the effort under OpenAI's name for it, the only one that vLLM's Rust front end reads."""
        effort = {"reasoning_effort": options["thinking_effort"]} if options["thinking"] else {}
        return super().engine_fields({**options, **effort})

    def render(self, conversation: Conversation, options: Options) -> Sequence[Segment]:
        thinking = options["thinking"]
        prompt: list[Segment] = []
        if conversation.tools:
            tools = _compact_json([tool.definition for tool in conversation.tools])
            prompt += _message(_texts([_TOOLS.format(tools)]), role="system", type="tool-declare")
        if thinking:
            effort = _EFFORT.format(options["thinking_effort"])
            prompt += _message(_texts([effort]), role="system", type="thinking-effort")
        calls: Sequence[ToolCall] = ()
        answered = 0
        for message in conversation.messages:
            if message.role == "tool":
                name = message.name or _name_by_position(message, calls, answered)
                answered += 1
                prompt += _message(_texts(message.texts), role="tool", tool=name, index=str(answered))
                continue
            body = _texts(message.texts)
            if message.role == "assistant":
                body, calls, answered = _reply(message, thinking), message.calls, 0
            prompt += _message(body, role=message.role, **({"name": message.name} if message.name else {}))
        if (choice := conversation.tool_choice) in ("required", "none"):
            rule = _TOOL_CHOICE.format(choice, "call" if choice == "required" else "NOT call any")
            prompt += _message(_texts([rule]), role="system", type="tool-choice")
        if shape := conversation.response_format:
            prompt += _message(_texts([_response_format(shape)]), role="system", type="response-format")
        if conversation.finished:
            return prompt
        return [*prompt, *_open("message", role="assistant"), *_open("think" if thinking else "response")]


def _response_format(shape: Json) -> str:
    schema = _SCHEMA.format(_compact_json(shape["json_schema"]["schema"])) if "json_schema" in shape else ""
    return _RESPONSE_FORMAT.format(shape["type"]) + schema


def _with_one_text(message: Message) -> Message:
    if message.role != "assistant" or len(message.parts) < 2 or message.images:
        return message
    return replace(message, parts=("".join(message.texts),))


def _with_results_in_call_order(messages: Sequence[Message]) -> Iterable[Message]:
    """Sort each run of results and name them from the calls, but only if each answers the latest turn."""
    calls: dict[str, tuple[int, str]] = {}
    for role, group in groupby(messages, lambda message: message.role):
        run = list(group)
        if role == "assistant":
            calls = {call.id: (index, call.name) for index, call in reversed(list(enumerate(run[-1].calls)))}
        elif role == "tool" and all(result.call_id in calls for result in run):
            run.sort(key=lambda result: calls[result.call_id])
            run = [_named(result, calls[result.call_id][1]) for result in run]
        yield from run


def _named(result: Message, name: str) -> Message:
    return result if result.name == name else replace(result, name=name)


def _name_by_position(result: Message, calls: Sequence[ToolCall], position: int) -> str:
    if position >= len(calls):
        raise stray_result(result)
    return calls[position].name


def _reply(message: Message, thinking: bool) -> list[Segment]:
    reasoning = [message.reasoning] if message.reasoning.strip() else []
    body = _element("think", _texts(reasoning)) if thinking else []
    body += _element("response", _texts(message.texts))
    if message.calls:
        calls = (_call(call, index) for index, call in enumerate(message.calls, 1))
        body += _element("tools", [segment for call in calls for segment in call])
    return body


def _call(call: ToolCall, index: int) -> list[Segment]:
    arguments: list[Segment] = []
    for key, value in call.arguments.items():
        text = value if isinstance(value, str) else _compact_json(value)
        arguments += _element("argument", _texts([text]), key=key, type=_TYPE_NAMES[type(value)])
    return _element("call", arguments, tool=call.name, index=str(index))


def _message(body: list[Segment], **attributes: str) -> list[Segment]:
    return [*_element("message", body, **attributes), _END]


def _element(tag: str, body: list[Segment], /, **attributes: str) -> list[Segment]:
    return [*_open(tag, **attributes), *body, _CLOSE, _markup(tag), _SEPARATOR]


def _open(tag: str, /, **attributes: str) -> list[Segment]:
    segments = [_OPEN, _markup(tag)]
    for name, value in attributes.items():
        escaped = value.replace("&", "&amp;").replace('"', "&quot;")
        segments += [_markup(f" {name}"), _markup('="'), *_texts([escaped]), _markup('"')]
    return [*segments, _SEPARATOR]


@cache
def _markup(text: str) -> Segment:
    return Segment(text, False)


def _texts(texts: Iterable[str]) -> list[Segment]:
    return [Segment(text, False) for text in texts if text]
