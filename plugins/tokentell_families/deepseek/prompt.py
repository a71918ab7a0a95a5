"""The DeepSeek V4 prompt.

System text is bare and carries the tools. Adjacent user messages and tool results are one user turn.
Reasoning is kept only while tools are declared, or in a final assistant message.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from tokentell.plugin import Conversation, Json, Message, Options, Quirks, Renderer, Segment, Tool, ToolCall
from tokentell_families.deepseek.strings import (
    EFFORT_HIGH,
    EFFORT_MAX,
    JSON_OBJECT,
    JSON_SCHEMA,
    TOOLS_HEAD,
    TOOLS_TAIL,
)

BEGIN, END = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
USER, ASSISTANT, DSML = "<｜User｜>", "<｜Assistant｜>", "｜DSML｜"
EFFORTS = {"high": EFFORT_HIGH, "low": "", "max": EFFORT_MAX}

_to_json = json.JSONEncoder(ensure_ascii=False).encode


class DeepSeekRenderer(Renderer):
    writes_finished = True
    quirks = Quirks(
        later_system=False,
        writes_response_format=("sglang",),
        reply_needs="system",
        prefill="ignores",
        turn_start=ASSISTANT,
        looks_ahead_for=(),
    )

    def adapt(self, conversation: Conversation) -> Conversation:
        """Sort each turn's results into the order of the calls, and let no turn go without its opening.

        vLLM opens an assistant's turn only after another role's message, and SGLang always. So adjacent
        assistant messages become one, and an empty system message goes before one that speaks first.
        """
        adapted = super().adapt(conversation)
        messages = [Message("system")] if _is_assistant(adapted.messages[0]) else []
        calls: Sequence[ToolCall] = ()
        for is_assistant, group in groupby(adapted.messages, _is_assistant):
            run = list(group)
            if len(run) > 1:
                run = [_merged(run)] if is_assistant else list(_in_call_order(run, calls))
            calls = run[0].calls or calls
            messages += run
        return Conversation(tuple(messages), adapted.tools)

    def render(self, conversation: Conversation, options: Options) -> Sequence[Segment]:
        messages, tools = conversation.messages, conversation.tools
        thinking = options["thinking"]
        prompt = [BEGIN, EFFORTS[options["reasoning_effort"]] if thinking else ""]
        if messages[0].role == "system":
            prompt.append(messages[0].text)
            messages = messages[1:]
        if tools:
            prompt += ["\n\n", TOOLS_HEAD, "\n".join(map(_declaration, tools)), TOOLS_TAIL]
        if conversation.response_format:
            prompt.append(_response_format(conversation.response_format))
        for is_assistant, run in groupby(messages, _is_assistant):
            if is_assistant:
                for turn in run:
                    is_kept = thinking and (bool(tools) or turn is messages[-1])
                    prompt.append(_assistant_turn(turn, keep_reasoning=is_kept))
            else:
                prompt += [USER, "\n\n".join(map(_user_piece, run))]
        if not conversation.finished:
            prompt += [ASSISTANT, "<think>" if thinking else "</think>"]
        return [Segment("".join(prompt))]


def _is_assistant(message: Message) -> bool:
    return message.role == "assistant"


def _merged(run: list[Message]) -> Message:
    return replace(
        run[0],
        parts=tuple(part for message in run for part in message.parts),
        reasoning="\n\n".join(message.reasoning for message in run if message.reasoning),
        calls=tuple(call for message in run for call in message.calls),
    )


def _declaration(tool: Tool) -> str:
    return _to_json({"name": tool.name, "description": tool.description, "parameters": tool.parameters})


def _response_format(shape: Json) -> str:
    """Write the response format as the maker's deepseek-recipe does, which SGLang runs.

    vLLM leaves it to the grammar.
    """
    return JSON_SCHEMA + _to_json(shape["json_schema"]["schema"]) if "json_schema" in shape else JSON_OBJECT


def _in_call_order(turn: list[Message], calls: Sequence[ToolCall]) -> Iterable[Message]:
    """Sort a turn's results into the order of the calls. Its other messages keep their places."""
    position = {call.id: index for index, call in enumerate(calls)}
    results = iter(sorted((m for m in turn if m.role == "tool"), key=lambda m: position.get(m.call_id, 0)))
    return (next(results) if message.role == "tool" else message for message in turn)


def _user_piece(message: Message) -> str:
    text = "\n\n".join(message.texts)
    return f"<tool_result>{text}</tool_result>" if message.role == "tool" else text


def _assistant_turn(message: Message, *, keep_reasoning: bool) -> str:
    reasoning = f"<think>{message.reasoning}" if keep_reasoning else ""
    text = "\n\n".join(message.texts)
    calls = "\n\n" + _element("tool_calls", "", map(_invoke, message.calls)) if message.calls else ""
    return f"{ASSISTANT}{reasoning}</think>{text}{calls}{END}"


def _invoke(call: ToolCall) -> str:
    return _element("invoke", f' name="{call.name}"', (_parameter(*item) for item in call.arguments.items()))


def _parameter(name: str, value: object) -> str:
    is_string, text = ("true", value) if isinstance(value, str) else ("false", _to_json(value))
    return f'<{DSML}parameter name="{name}" string="{is_string}">{text}</{DSML}parameter>'


def _element(tag: str, attributes: str, lines: Iterable[str]) -> str:
    return "\n".join([f"<{DSML}{tag}{attributes}>", *lines, f"</{DSML}{tag}>"])
