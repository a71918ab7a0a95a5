"""A count, broken down. A part has the tokens of its own spans, and the framing has the rest."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

from tokentell.conversation import Conversation, Image, Json, Message
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt, Segment
from tokentell.prompts.images import image_tokens
from tokentell.prompts.prepare import PreparedPrompt
from tokentell.prompts.spans import Span, find_spans, outer_space

_PREVIEW = 80  # characters


def breakdown(prompt: PreparedPrompt) -> list[Json]:
    """Return the parts of a prompt that was prepared whole, each with its tokens.

    They add up to its count.
    """
    rendered = prompt.rendered
    parts = list(_parts(rendered.given, _tokens_by_content(rendered.model, find_spans(rendered))))
    framing = prompt.tokens - sum(part["tokens"] for part in parts)
    # With next to no framing, tokens that span two parts can be counted more often than it makes up for.
    for part in sorted(parts, key=itemgetter("tokens"), reverse=True):
        if framing < 0 and part["type"] != "image":
            excess = min(-framing, part["tokens"])
            part["tokens"], framing = part["tokens"] - excess, framing + excess
    return [*parts, {"type": "framing", "tokens": framing}]


def describe_tool(conversation: Conversation, number: int) -> Json:
    tool = conversation.tools[number]
    return {"type": "tool", "path": tool.path, "name": tool.name}


def describe_message(conversation: Conversation, number: int) -> Json:
    message = conversation.messages[number]
    kind = "system" if number == 0 and message.role == "system" else "message"
    described = {"type": kind, "path": message.path, "role": message.role, "preview": _preview(message)}
    return described | ({"name": message.name} if message.name else {})


def describe_image(image: Image) -> Json:
    return {
        "type": "image",
        "path": image.path,
        "preview": "{} × {}".format(*image.size) if image.size else "linked",
    }


def _preview(message: Message) -> str:
    texts = (*message.texts, *(f"{call.name}(…)" for call in message.calls))
    return " ".join(" ".join(text[:_PREVIEW] for text in texts[:_PREVIEW]).split())[:_PREVIEW]


def _parts(conversation: Conversation, tokens: Counter[tuple[str, int]]) -> Iterator[Json]:
    has_system = conversation.messages[0].role == "system"
    for number, message in enumerate(conversation.messages):
        if number == has_system:
            yield from _tools(conversation, tokens)
        own = sum(tokens[kind, number] for kind in ("text", "reasoning", "call"))
        reasoning = {"reasoning_tokens": tokens["reasoning", number]} if message.reasoning else {}
        yield describe_message(conversation, number) | {"tokens": own} | reasoning
        yield from (describe_image(image) | {"tokens": image_tokens(image)} for image in message.images)
    if len(conversation.messages) == has_system:
        yield from _tools(conversation, tokens)


def _tools(conversation: Conversation, tokens: Counter[tuple[str, int]]) -> Iterator[Json]:
    for number in range(len(conversation.tools)):
        yield describe_tool(conversation, number) | {"tokens": tokens["tool", number]}


def _tokens_by_content(model: ServedModel, spans: list[Span]) -> Counter[tuple[str, int]]:
    own = [_with_outer_space(span, following.before) for span, following in pairwise(spans)]
    segments = list({segment for prompt in (*own, *(s.blank for s in spans)) for segment in prompt})
    lengths = dict(zip(segments, model.tokenizer.count_each(segments), strict=True)).__getitem__
    tokens: Counter[tuple[str, int]] = Counter()
    for span, prompt in zip(spans, own, strict=False):
        tokens[span.content[:2]] += max(sum(map(lengths, prompt)) - sum(map(lengths, span.blank)), 0)
    return tokens


def _with_outer_space(span: Span, after: str) -> Prompt:
    """Return a span's segments with its text's outer white space, if the template kept that.

    The white space lies outside the marks, so the span itself lacks it.
    """
    if (given := span.content.given) is None or len(span.own) > 1:
        return span.own
    leading, trailing = outer_space(given)
    text, special = span.own[0] if span.own else ("", False)
    text = leading * span.before.endswith(leading) + text + trailing * after.startswith(trailing)
    return [Segment(text, special)]
