"""The Harmony format, as vLLM writes it with the Harmony library.

The library gives the vocabulary, and the texts of the system and developer messages, with the tools as
TypeScript. The headers are written here, since vLLM changes the library's for a call. So a long conversation
is also encoded by the fast backend, and never by the library.

    <|start|>assistant to=functions.stock<|channel|>commentary json<|message|>{"shelf": 2}<|call|>
"""

import json
import re
from collections.abc import Iterator
from datetime import date
from functools import cache

import openai_harmony as harmony

from tokentell.plugin import (
    Conversation,
    Json,
    Message,
    ModelFiles,
    Options,
    Prompt,
    Quirks,
    RanksTokenizer,
    Renderer,
    Segment,
    Tokenizer,
    Tool,
    Uncountable,
)

_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_O200K = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_ORDINARY_TOKENS = 199_998
_EFFORTS = {"low": "low", "medium": "medium", "high": "high"}
_EFFORTS |= {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}
_START, _CHANNEL, _MESSAGE = Segment("<|start|>"), Segment("<|channel|>"), Segment("<|message|>")
_END, _CALL, _RETURN = Segment("<|end|>"), Segment("<|call|>"), Segment("<|return|>")
_MOST_TOOL_BYTES, _MOST_WORK = 1_000_000, 60_000**2  # about a second each
_RUN = re.compile(r"(?:\s|\\[fnrt]|\\u000b)++|\S++")  # of white space or of the rest, in JSON text


@cache
def _encoding() -> harmony.HarmonyEncoding:
    return harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)


def harmony_tokenizer(files: ModelFiles) -> Tokenizer:
    texts = list(_encoding().special_tokens_set)
    ids = _encoding().encode("".join(texts), allowed_special="all")
    return RanksTokenizer(files, None, _O200K, dict(zip(texts, ids, strict=True)), _ranks)


def _ranks() -> dict[bytes, int]:
    texts = (_encoding().decode([rank], "surrogateescape") for rank in range(_ORDINARY_TOKENS))
    return {text.encode(errors="surrogateescape"): rank for rank, text in enumerate(texts)}


class HarmonyRenderer(Renderer):
    quirks = Quirks(text_parts=False)
    option_names = ("reasoning_effort",)
    writes_finished = True

    def engine_fields(self, options: Options) -> Json:
        return {"reasoning_effort": _effort(options)}

    def render(self, conversation: Conversation, options: Options) -> Prompt:
        messages = conversation.messages
        if conversation.prefill:
            raise Uncountable(
                f"{messages[-1].path}: vLLM cannot continue a final assistant message in the Harmony format; "
                'send "continue_final_message": false to have it read as a finished turn'
            )
        has_system = messages[0].role == "system"
        prompt = _written("system", _system_text(_effort(options), bool(conversation.tools)))
        if instructions := _developer_text(messages[0].text if has_system else "", conversation.tools):
            prompt += _written("developer", instructions)
        called = {call.id: call.name for message in messages for call in message.calls}
        answers = [n for n, m in enumerate(messages) if m.role == "assistant" and m.text and not m.calls]
        if is_learned := conversation.finished and answers[-1:] == [len(messages) - 1]:
            answers.pop()  # the answer that is trained on keeps its reasoning, and ends the output
        for number, message in enumerate(messages[has_system:], has_system):
            is_answered = bool(answers) and number <= answers[-1]
            for written in _turn(message, called, "" if is_answered else message.reasoning):
                prompt += written
        if conversation.finished:
            return [*prompt[:-1], _RETURN] if is_learned else prompt
        return [*prompt, _START, Segment("assistant", special=False)]


def _turn(message: Message, called: dict[str, str], reasoning: str) -> Iterator[list[Segment]]:
    """The Harmony messages that one message becomes."""
    if message.role == "user":
        yield _written("user", message.text)
    elif message.role == "system":
        yield _written("developer", _instructions(message.text))
    elif message.role == "tool":
        yield _written(
            f"functions.{called.get(message.call_id, '')}", message.text, "commentary to=assistant"
        )
    else:
        if message.calls and message.text:
            yield _written("assistant", message.text, "commentary")
        if reasoning:
            yield _written("assistant", reasoning, "analysis")
        for call in message.calls:
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            yield _written(f"assistant to=functions.{call.name}", arguments, "commentary json", _CALL)
        if message.text and not message.calls:
            yield _written("assistant", message.text, "final")


def _written(author: str, text: str, channel: str = "", end: Segment = _END) -> list[Segment]:
    header = [Segment(author, False), *([_CHANNEL, Segment(channel, False)] if channel else [])]
    return [_START, *header, _MESSAGE, Segment(text, False), end]


def _effort(options: Options) -> str:
    if effort := _EFFORTS.get(str(options.get("reasoning_effort", "medium"))):
        return effort
    raise Uncountable("reasoning_effort: must be one of low, medium, high")


def _system_text(effort: str, has_tools: bool) -> str:
    """It has today's date, which takes as many tokens on any day."""
    content = harmony.SystemContent.new().with_conversation_start_date(date.today().isoformat())
    content = content.with_reasoning_effort(harmony.ReasoningEffort(effort.capitalize()))
    return _text_of(harmony.Message.from_role_and_content(harmony.Role.SYSTEM, content), has_tools)


def _developer_text(instructions: str, tools: tuple[Tool, ...]) -> str:
    sections = [_instructions(instructions)] if instructions else []
    if tools:
        _check_size(json.dumps([tool.definition for tool in tools], ensure_ascii=False))
        described = [harmony.ToolDescription.new(t.name, t.description or "", t.parameters) for t in tools]
        content = harmony.DeveloperContent.new().with_function_tools(described)
        sections.append(
            _text_of(harmony.Message.from_role_and_content(harmony.Role.DEVELOPER, content), True)
        )
    return "\n\n".join(sections)


def _instructions(text: str) -> str:
    return f"# Instructions\n\n{text}"


def _check_size(tools: str) -> None:
    """The library holds every thread up while it encodes, for a time that squares with a word's length."""
    is_too_long = len(tools.encode()) > _MOST_TOOL_BYTES
    if is_too_long or sum(len(run.encode()) ** 2 for run in _RUN.findall(tools)) > _MOST_WORK:
        raise Uncountable(
            f"tools: in the Harmony format they may take {_MOST_TOOL_BYTES:,} bytes, with no unbroken run of "
            "tens of thousands of characters"
        )


def _text_of(message: harmony.Message, has_tools: bool) -> str:
    """A message's text as the library writes it, less its header's three tokens and its end's one."""
    try:
        ids = _encoding().render(message, harmony.RenderOptions(conversation_has_function_tools=has_tools))
    except (ValueError, RuntimeError) as error:
        raise Uncountable(f"tools: the Harmony library refuses them: {error}") from None
    text: str = _encoding().decode(ids[3:-1])
    return text
