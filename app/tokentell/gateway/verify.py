"""Whether an engine counts as we do, and reports what it reuses."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

from tokentell.conversation import Conversation, Message, Tool, ToolCall
from tokentell.counting.tokens import count_conversation
from tokentell.errors import EngineRefusal, PromptTooLong, TokentellError, Uncountable
from tokentell.exchange import Wishes
from tokentell.gateway.chunks import Chunk, EngineUsage
from tokentell.gateway.engine import Engines
from tokentell.gateway.request import engine_request
from tokentell.gateway.watch import CACHE_FLAGS
from tokentell.models.served import ServedModel

_SYSTEM, _QUESTION = Message("system", ("You run a pantry.",)), Message("user", ("How many jars are left?",))
_ANSWER = Message("assistant", ("Seven.",), reasoning="I counted them this morning.")
_SHELF = {"type": "object", "properties": {"shelf": {"type": "integer"}}, "required": ["shelf"]}
_TOOLS = (Tool("stock", "Jars on a shelf", _SHELF),)
_CALL = ToolCall("abcdefgh1", "stock", {"shelf": 2})
_LOOP = (
    Message("assistant", reasoning="I should look.", calls=(_CALL,)),
    Message("tool", ("7 jars",), _CALL.name, call_id=_CALL.id),
)
_CONVERSATIONS = {
    "one question": Conversation((_QUESTION,)),
    "other scripts": Conversation((Message("user", ("Blåbærsyltetøy, مربہ, 果酱 🫙\n\n  12345",)),)),
    "system text and history": Conversation((_SYSTEM, _QUESTION, _ANSWER, _QUESTION)),
    "a later system message": Conversation((_QUESTION, _ANSWER, _SYSTEM, _QUESTION)),
    "text in parts": Conversation((Message("user", ("Plums go on shelf two.", "Where do plums go?")),)),
    "tools": Conversation((_SYSTEM, _QUESTION), _TOOLS),
    "a call and its result": Conversation((_QUESTION, *_LOOP), _TOOLS),
}


class Finding(NamedTuple):
    check: str
    ours: int | None
    engine: int | None
    problem: str


def verify(model: ServedModel) -> Iterator[Finding]:
    engines, salt = Engines(), secrets.token_hex(16)

    def send(conversation: Conversation) -> tuple[int, EngineUsage]:
        tokens = count_conversation(model, conversation).tokens
        return tokens, _usage(engines, model, engine_request(model, conversation, Wishes(), 1, salt), tokens)

    for name, conversation in _CONVERSATIONS.items():
        try:
            ours, usage = send(conversation)
            yield Finding(name, ours, usage.prompt_tokens, "" if usage.prompt_tokens == ours else "differs")
        except (Uncountable, EngineRefusal) as error:
            yield Finding(name, None, None, str(error))
    # A block's worth, since an engine may reuse nothing shorter.
    handbook = Message("system", ("Keep it tidy. " * (model.settings.cache_block_tokens // 3),))
    try:
        send(Conversation((handbook, _QUESTION)))
        _, usage = send(Conversation((handbook, _QUESTION, _ANSWER, _QUESTION)))
        problem = "" if usage.cached else f"none reported; {CACHE_FLAGS}"
        yield Finding("cached tokens of a repeated start", None, usage.cached, problem)
    except (EngineRefusal, PromptTooLong) as error:
        yield Finding("cached tokens of a repeated start", None, None, str(error))


def _usage(engines: Engines, model: ServedModel, body: dict[str, object], tokens: int) -> EngineUsage:
    stream, usage = engines.stream(model, body, tokens), EngineUsage()
    while True:
        for arrival in stream.take(1):
            if isinstance(arrival, TokentellError):
                raise arrival
            if not isinstance(arrival, Chunk):
                return usage
            usage = arrival.usage or usage
