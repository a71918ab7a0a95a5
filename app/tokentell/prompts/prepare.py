"""The prepared prompt, from which the count, the bill, the hashes and the engine's request all come.

A prompt is rendered once and encoded once. It is then built up from a start, one slice of turns at a
time. The start is empty, or it is the value that an earlier request reached after its settled turns.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

from tokentell.caching.blocks import BlockChain
from tokentell.caching.fingerprint import Fingerprint
from tokentell.conversation import Conversation, Message, Tool
from tokentell.engines.request import EngineInput
from tokentell.errors import PromptTooLong
from tokentell.limits import POSITIONS, PROMPT, Tally, limit_share, utf8_length
from tokentell.models.served import ServedModel
from tokentell.plugin import Run
from tokentell.prompts.images import image_tokens_in, with_images
from tokentell.prompts.options import ResolvedOptions
from tokentell.prompts.part_hashes import PartHashes
from tokentell.prompts.render import Rendered, tools_to_send
from tokentell.prompts.turns import Cut, after_stub, end_of_stub


class Details(NamedTuple):
    """What a generation needs beside the count. A count does without, and is several times quicker."""

    blocks: BlockChain
    parts: PartHashes
    engine_input: EngineInput = EngineInput()
    tools: tuple[Tool, ...] = ()  # all that were offered, without their descriptions and schemas
    tool_hashes: tuple[bytes, ...] = ()


class Prefix(NamedTuple):
    """A prompt up to some point, prepared. It holds no reference to the request that it came from."""

    text_tokens: int = 0
    image_tokens: int = 0
    characters: int = 0
    has_tools: bool = False
    limit_share: float = 0  # it holds at most this share of any limit
    details: Details | None = None

    @classmethod
    def empty_with_details(cls, model: ServedModel, key_id: str, salt: str) -> "Prefix":
        return cls(details=Details(BlockChain.empty(model, key_id), PartHashes(salt.encode())))


NOTHING = Prefix()


class PreparedPrompt(NamedTuple):
    whole: Prefix  # up to where the reply begins
    prefixes: dict[Cut, Prefix]  # up to each cut that was asked for
    # These three cover only what followed the start.
    rendered: Rendered
    runs: Sequence[Run]
    size: Tally

    @property
    def tokens(self) -> int:
        return self.whole.text_tokens + self.whole.image_tokens

    @property
    def details(self) -> Details:
        """Needs a start that had details. Images that count too much to be hashed leave none."""
        POSITIONS.check(self.tokens)
        assert self.whole.details
        return self.whole.details

    def positions(self, start: int = 0) -> "array[int]":
        """The token ids, with each image filling as many positions as it counts."""
        ids = array("Q")
        for run in self.runs:
            ids.fromlist(run.ids)
        return with_images(ids, self.rendered, start)

    def fingerprint(self) -> Fingerprint:
        details, options = self.details, self.rendered.options
        settings = sorted(options.template.items()), options.tool_choice, options.response_format
        template, choice, response_format = map(details.parts.digest, settings)
        return Fingerprint(
            self.rendered.model.id,
            template,
            choice,
            response_format,
            self.tokens,
            details.blocks.hashes,
            details.tool_hashes,
            details.parts.with_end(),
        )


class CannotResume(Exception):
    """These turns cannot be prepared apart from the start before them."""


def prepare(
    model: ServedModel,
    conversation: Conversation,
    options: ResolvedOptions,
    start: Prefix = NOTHING,
    *,
    choose_cuts: Callable[[Rendered], list[Cut]] = lambda _: [],
    window: int | None = None,
) -> PreparedPrompt:
    """Render and encode a conversation, or after a remembered `start` only its last turns.

    `choose_cuts` says where else to keep the value reached. A prompt whose text fills `window` is refused
    before it is hashed.
    """
    rendered, origin = _render(model, conversation, options, start)
    size = Tally(conversation.size)
    size[PROMPT] = utf8_length(rendered.text)
    share = start.limit_share + limit_share(size)
    if start.characters and (share >= 1 or not _may_resume(rendered, start, origin)):
        raise CannotResume
    PROMPT.check(size[PROMPT])

    cuts = [cut for cut in choose_cuts(rendered) if _may_cut(rendered, start, origin, cut)]
    edges = [origin, *cuts, Cut(len(rendered.conversation.messages), len(rendered.text))]
    slices = [model.tokenizer.cut(rendered.between(a.offset, b.offset)) for a, b in pairwise(edges)]
    runs = model.tokenizer.runs(list(chain.from_iterable(slices)))

    reached = [start._replace(has_tools=bool(rendered.given.tools), limit_share=share, details=None)]
    lengths = map(len, runs)
    for (a, b), pieces in zip(pairwise(edges), slices, strict=True):
        messages = rendered.conversation.messages[a.message : b.message]
        reached.append(
            _counted_on(reached[-1], messages, sum(islice(lengths, len(pieces))), b.offset - a.offset)
        )
    prompt = PreparedPrompt(reached[-1], dict(zip(cuts, reached[1:], strict=False)), rendered, runs, size)

    # The image rule can overstate a photo fourfold, so only the engine can tell whether images fit.
    if window and (tokens := prompt.whole.text_tokens) >= window:
        raise PromptTooLong(tokens, min(window, tokens - 1))  # one that just fills it leaves no room to reply
    if start.details and prompt.tokens <= POSITIONS.most:
        details = start.details if start.characters else _with_tools(start.details, conversation, rendered)
        return _with_details(prompt, details, edges, reached)
    return prompt


def _render(
    model: ServedModel, conversation: Conversation, options: ResolvedOptions, start: Prefix
) -> tuple[Rendered, Cut]:
    """The prompt, and the place in it where `start` ends."""
    if start.characters:
        rendered = Rendered(model, after_stub(conversation.messages, start.has_tools), options)
        return rendered, end_of_stub(rendered)
    tools = tools_to_send(model, conversation.tools, options)
    return Rendered(model, Conversation(conversation.messages, tools), options), Cut(0, 0)


def _may_resume(rendered: Rendered, start: Prefix, origin: Cut) -> bool:
    return rendered.model.tokenizer.may_resume(start.characters, None, rendered.text[origin.offset :])


def _may_cut(rendered: Rendered, start: Prefix, origin: Cut, cut: Cut) -> bool:
    before, after = rendered.text[origin.offset : cut.offset], rendered.text[cut.offset :]
    return bool(before) and rendered.model.tokenizer.may_resume(start.characters + len(before), before, after)


def _counted_on(prefix: Prefix, messages: Sequence[Message], tokens: int, characters: int) -> Prefix:
    return Prefix(
        prefix.text_tokens + tokens,
        prefix.image_tokens + image_tokens_in(messages),
        prefix.characters + characters,
        prefix.has_tools,
        prefix.limit_share,
    )


def _with_tools(details: Details, offered: Conversation, rendered: Rendered) -> Details:
    return details._replace(
        engine_input=EngineInput.of_tools(rendered.conversation.tools),
        tools=tuple(replace(tool, description=None, parameters=None) for tool in offered.tools),
        tool_hashes=tuple(details.parts.digest(tool.definition) for tool in offered.tools),
    )


def _with_details(
    prompt: PreparedPrompt, details: Details, edges: list[Cut], counted: list[Prefix]
) -> PreparedPrompt:
    """Hash each slice, and write it for the engine. `counted` has the value reached at each edge."""
    rendered, positions = prompt.rendered, prompt.positions(edges[0].offset)
    totals = [prefix.text_tokens + prefix.image_tokens for prefix in counted]
    reached = []
    for (a, b), (first, end), prefix in zip(pairwise(edges), pairwise(totals), counted[1:], strict=True):
        messages = rendered.conversation.messages[a.message : b.message]
        details = details._replace(
            blocks=details.blocks.extended(positions[first - totals[0] : end - totals[0]]),
            parts=details.parts.extended(messages, rendered.text[a.offset : b.offset]),
            engine_input=details.engine_input.extended(messages, rendered.model.renderer.quirks),
        )
        reached.append(prefix._replace(details=details))
    return prompt._replace(whole=reached[-1], prefixes=dict(zip(prompt.prefixes, reached, strict=False)))
