"""Prints the ids that openai-harmony gives each request in a file. It runs in an environment of its own."""

import json
import sys
from pathlib import Path

import openai_harmony as harmony
from openai_harmony import Author, DeveloperContent, Message, Role, SystemContent, ToolDescription

# gpt-oss's own template keeps the last answer's reasoning for training, and this default would drop it.
AS_GIVEN = harmony.RenderConversationConfig(auto_drop_analysis=False)


def said(role, content, channel=None):
    message = Message.from_role_and_content(role, content)
    return message.with_channel(channel) if channel else message


def is_finished(request):
    return request.get("add_generation_prompt") is False


def messages_of(request):
    given, developer = list(request["messages"]), DeveloperContent.new()
    yield said(Role.SYSTEM, SystemContent.new().with_conversation_start_date("2027-01-01"))
    if given[0]["role"] == "system":
        developer = developer.with_instructions(given.pop(0)["content"])
    if functions := [tool["function"] for tool in request.get("tools", ())]:
        tools = [
            ToolDescription.new(f["name"], f.get("description", ""), f.get("parameters")) for f in functions
        ]
        developer = developer.with_function_tools(tools)
    if developer != DeveloperContent.new():
        yield said(Role.DEVELOPER, developer)
    called = {}
    for number, message in enumerate(given):
        role, text, calls = message["role"], message["content"], message.get("tool_calls", ())
        if role == "system":
            yield said(Role.DEVELOPER, DeveloperContent.new().with_instructions(text))
        elif role == "user":
            yield said(Role.USER, text if isinstance(text, str) else "\n".join(part["text"] for part in text))
        elif role == "tool":
            result = Message.from_author_and_content(
                Author.new(Role.TOOL, called[message["tool_call_id"]]), text
            )
            yield result.with_channel("commentary").with_recipient("assistant")
        else:
            later = given[number : -1 if is_finished(request) else None]
            is_answered = any(m["role"] == "assistant" and "tool_calls" not in m for m in later)
            if "reasoning_content" in message and not is_answered:
                yield said(Role.ASSISTANT, message["reasoning_content"], "analysis")
            if text:
                yield said(Role.ASSISTANT, text, "commentary" if calls else "final")
            for call in calls:
                called[call["id"]] = f"functions.{call['function']['name']}"
                arguments = said(Role.ASSISTANT, call["function"]["arguments"], "commentary")
                yield arguments.with_recipient(called[call["id"]]).with_content_type("json")


encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
ids = {}
for name, request in json.loads(Path(sys.argv[1]).read_bytes()).items():
    conversation = harmony.Conversation.from_messages(list(messages_of(request)))
    ids[name] = (
        encoding.render_conversation_for_training(conversation, AS_GIVEN)
        if is_finished(request)
        else encoding.render_conversation_for_completion(conversation, Role.ASSISTANT)
    )
print(json.dumps(ids))
