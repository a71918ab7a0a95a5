"""The one canonical Chat Completions request, built from the conversation that was counted."""

from tokentell.conversation import Conversation, Json
from tokentell.errors import Unsupported
from tokentell.exchange import Wishes
from tokentell.models.served import ServedModel
from tokentell.plugin import Quirks
from tokentell.plugin.spelling import chat_message


def check_request(model: ServedModel, conversation: Conversation, wishes: Wishes) -> None:
    last = conversation.messages[-1]
    if last.role == "assistant":
        raise Unsupported(f"{last.path}: a final assistant message cannot be continued; end with a user's")
    for message in conversation.messages:
        if not model.model.vision and message.images:
            raise Unsupported(f"{message.path}: {model.id} cannot see an image")
    choice = wishes.tool_choice
    if isinstance(choice, dict) and (name := choice["function"]["name"]) not in {
        t.name for t in conversation.tools
    }:
        raise Unsupported(f"`tool_choice` forces `{name}`, which is not among the tools that have a schema")
    if choice == "required" and not conversation.tools:
        raise Unsupported("`tool_choice` requires a call, and there is no tool with a schema")


def engine_request(
    model: ServedModel, conversation: Conversation, wishes: Wishes, max_tokens: int, salt: str
) -> Json:
    quirks = Quirks() if model.is_closed else model.renderer.quirks
    adapted = conversation if model.is_closed else model.renderer.adapt(conversation)
    body: Json = {
        "model": model.engine_model,
        "messages": [chat_message(message, quirks, for_engine=True) for message in adapted.messages],
        "tools": [tool.definition for tool in adapted.tools] or None,
        "tool_choice": wishes.tool_choice,
        "response_format": wishes.response_format,
        **wishes.sampling,
        "max_tokens": max_tokens,
        "stream": True,  # a reply that is not streamed is the same events, folded
        "stream_options": {"include_usage": True},
    }
    if not adapted.tools:  # engines refuse these without tools
        body |= {"tool_choice": None, "parallel_tool_calls": None}
    if not model.is_closed:
        body |= {"chat_template_kwargs": model.template_options(wishes.thinking), "cache_salt": salt}
    elif wishes.thinking:
        body["reasoning_effort"] = wishes.thinking.effort if wishes.thinking.is_on else "none"
    return {name: value for name, value in body.items() if value is not None}
