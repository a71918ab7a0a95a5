"""A generation request that is ready to send, and what is refused before that."""

import hmac
from collections.abc import Mapping
from typing import NamedTuple

from tokentell.accounts.identity import Identity
from tokentell.caching.fingerprint import Fingerprint
from tokentell.conversation import Conversation, Json, Tool, ToolChoice
from tokentell.errors import Unsupported
from tokentell.events import Usage
from tokentell.formats.body import Body
from tokentell.models.served import ServedModel
from tokentell.options import EngineType, GenerationOptions


class Caller(NamedTuple):
    identity: Identity
    endpoint: str
    request_id: str
    headers: Mapping[str, str]  # those that name a session or a trace

    @property
    def key_id(self) -> str:
        return self.identity.key_id

    @property
    def cache_id(self) -> str:
        return self.identity.cache_id

    @property
    def cache_salt(self) -> str:
        """What keeps this key's prompts apart in the engine's cache. The stored hash cannot give it."""
        return hmac.digest(self.identity.key.encode(), b"cache salt", "sha256").hex()


class PreparedRequest(NamedTuple):
    cache_id: str
    model: ServedModel
    options: GenerationOptions
    tools: tuple[Tool, ...]
    call_ids: tuple[str, ...]  # those in the conversation
    engine_body: Json
    most_usage: Usage  # the input or a bound on it, and the output cap
    engine_headers: dict[str, str]
    fingerprint: Fingerprint | None = None  # None for a closed model, which only its engine can count
    image_tokens: int = 0

    @property
    def input_tokens(self) -> int:
        return self.fingerprint.tokens if self.fingerprint else 0


def refuse_unsupported(conversation: Conversation, choice: ToolChoice) -> None:
    """Refuse what can be counted, but what the engine could not do as asked."""
    for kind in conversation.only_hosted_tools:  # the model's own words would pass for the tool's results
        raise Unsupported(
            f"this service has no `{kind}` tool: it runs no hosted tools, and the model is shown no other"
        )
    match choice:
        case "required" if not conversation.tools:
            raise Unsupported("`tool_choice` requires a call, and there is no tool with a schema")
        case {"function": {"name": name}} if all(tool.name != name for tool in conversation.tools):
            raise Unsupported(
                f"`tool_choice` forces `{name}`, which is not among the tools that have a schema"
            )
        case {"type": kind} if kind != "function":
            raise Unsupported(
                f"`tool_choice` of type `{kind}` is not supported: only a tool with a schema can be forced"
            )


def refuse_losses(model: ServedModel, conversation: Conversation, choice: ToolChoice) -> None:
    """Refuse tools or calls that the model would never see. Tools that may not be called are no loss."""
    for lost in model.renderer.left_out(conversation):
        if lost == "calls" or choice != "none":
            raise Unsupported(
                f"{model.id}'s chat template has no place for {lost}, so the model would never see this "
                f"request's {lost}; leave them out, or use a model that can call tools"
            )


def refuse_other_engine(model: ServedModel, engine: EngineType) -> None:
    if engine not in model.family.engines:
        raise Unsupported(
            f"{model.id} is counted as {' or '.join(model.family.engines)} lays it out, but its engine is "
            f'{engine}; its operator has to set engine_type = "{engine}"'
        )


def refuse_idle_continuation(body: Body, continues: bool) -> None:
    if not continues and body.heading.options.prefill and body.format_name != "messages":
        raise Unsupported("`continue_final_message` needs a final assistant message with text and no calls")
