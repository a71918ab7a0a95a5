"""A message in the Chat Completions spelling, for a chat template and for the engine alike."""

import json
from itertools import groupby

from tokentell.conversation import Image, Json, Message, Tool, ToolCall
from tokentell.plugin.quirks import Quirks

_to_json = json.JSONEncoder(ensure_ascii=False).encode  # json.dumps would make an encoder for each call


def chat_message(message: Message, quirks: Quirks, *, for_engine: bool = False) -> Json:
    """Spell a message for a chat template, or with `for_engine` for the engine.

    The engine gets the images too, and arguments as the JSON text that it parses for the template.
    """
    with_images = for_engine and message.images
    content = _parts_with_images(message, quirks) if with_images else _content(message, quirks)
    if for_engine and message.role == "user" and not message.parts:
        content = [_text_part("")]  # an engine may drop a message whose content is ""
    spelled: Json = {"role": message.role, "content": content}
    if message.role == "tool":
        spelled["tool_call_id"] = message.call_id
    if message.name and (message.role != "tool" or quirks.named_results):
        spelled["name"] = message.name
    if message.reasoning or (not quirks.optional_reasoning and message.role == "assistant"):
        spelled["reasoning_content"] = message.reasoning
    if message.calls:
        parsed = quirks.parsed_arguments and not for_engine
        spelled["tool_calls"] = [_call(call, parsed) for call in message.calls]
    return spelled


def as_vllm_gives(message: Json, as_parts: bool) -> Json:
    """A spelled message as vLLM passes it to a template. Even the keys' order shows in one that dumps them.

    Content is parts or text, whichever the template takes, and never null. A result's is always text.
    Reasoning has three names, since templates differ in which they read.
    """
    content = message["content"]
    if as_parts and message["role"] != "tool":
        content = [_text_part(content)] if isinstance(content, str) else content or []
    elif not isinstance(content, str):
        content = "\n".join([part["text"] for part in content or ()])
    reasoning = message.get("reasoning_content")
    given: Json = {} if reasoning is None else {"thinking": reasoning}
    given |= {"role": message["role"], "content": content}
    if calls := message.get("tool_calls"):
        given["tool_calls"] = [
            {"id": call["id"], "function": dict(sorted(call["function"].items())), "type": "function"}
            for call in calls
        ]
    if reasoning is not None:
        given["reasoning"] = given["reasoning_content"] = reasoning
    return given | {name: value for name, value in message.items() if name not in given}


def template_tool(tool: Tool) -> Json:
    """A tool as vLLM gives it to a template, with null for a missing description or schema."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _content(message: Message, quirks: Quirks) -> str | list[Json] | None:
    texts = message.texts
    if message.calls and not (texts or quirks.empty_text_beside_calls):
        return None
    if len(texts) > 1 and quirks.text_parts:
        return list(map(_text_part, texts))
    return "\n".join(texts) if quirks.plain_text else [_text_part("\n".join(texts))]


def _parts_with_images(message: Message, quirks: Quirks) -> list[Json]:
    parts: list[Json] = []
    for _, group in groupby(message.parts, type):
        run = list(group)
        texts = [part for part in run if isinstance(part, str)]
        parts += map(_text_part, texts if quirks.text_parts or not texts else ["\n".join(texts)])
        parts += [
            {"type": "image_url", "image_url": {"url": p.data_url}} for p in run if isinstance(p, Image)
        ]
    return parts


def _text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def _call(call: ToolCall, parsed: bool) -> Json:
    arguments = call.arguments if parsed else _to_json(call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
