"""The prepared prompt, from which the count, the bill, the hashes and the engine's request all come.

A prompt is rendered once and encoded once. It is then built up from a start, one slice of turns at a
time. The start is empty, or it is the value that an earlier request reached after its settled turns.
"""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from tokentell.caching.blocks import BlockChain
from tokentell.caching.fingerprint import Fingerprint
from tokentell.conversation import Conversation, Message, Tool
from tokentell.engines.request import EngineInput
from tokentell.errors import PromptTooLong
from tokentell.limits import POSITIONS, PROMPT, Limit, limit_share, utf8_length
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt, Run
from tokentell.prompts.images import image_tokens_in, with_images
from tokentell.prompts.options import ResolvedOptions
from tokentell.prompts.part_hashes import PartHashes
from tokentell.prompts.render import Rendered, render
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
    has_image_notes: bool = False  # in images' places, where a count has the image rule
    details: Details | None = None

    @property
    def tokens(self) -> int:
        return self.text_tokens + self.image_tokens

    @classmethod
    def empty_with_details(cls, model: ServedModel, key_id: str, salt: str) -> "Prefix":
        return cls(details=Details(BlockChain.empty(model, key_id), PartHashes(salt.encode())))


NOTHING = Prefix()
_BEGINNING = Cut(0, 0)
_CONTEXT = 32_768  # characters before a cut that a tokenizer is shown


class PreparedPrompt(NamedTuple):
    whole: Prefix  # up to where the reply begins
    prefixes: list[tuple[Cut, Prefix]]  # up to each cut that was asked for
    # These three cover only what followed the start.
    size: Mapping[Limit, int]
    rendered: Rendered
    runs: Sequence[Run]

    @property
    def tokens(self) -> int:
        return self.whole.tokens

    @property
    def details(self) -> Details:
        """Needs a start that had details."""
        assert self.whole.details
        return self.whole.details

    def limit_share(self) -> float:
        """The largest share that a prompt which was prepared whole takes of any limit."""
        return limit_share({**self.size, PROMPT: utf8_length(self.rendered.text)})

    def positions(self) -> "array[int]":
        """The token ids of a prompt that was prepared whole, with each image filling as many as it counts."""
        POSITIONS.check(self.tokens)
        return _positions(self.rendered, self.runs, 0)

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
            tuple(tool.path for tool in details.tools),
            details.parts.system_outline,
        )


class _Slice(NamedTuple):
    """The part of a rendered prompt between two cuts."""

    messages: Sequence[Message]
    begin: int
    end: int
    pieces: Prompt  # as the tokenizer wants them


class CannotResume(Exception):
    """These turns cannot be prepared apart from the start before them."""


def prepare(
    model: ServedModel,
    conversation: Conversation,
    options: ResolvedOptions,
    start: Prefix = NOTHING,
    *,
    choose_cuts: Callable[[Rendered], list[Cut]] | None = None,
    window: int | None = None,
    count_pieces: Callable[[Prompt], Sequence[int]] | None = None,
) -> PreparedPrompt:
    """Render and encode a conversation, or after a remembered `start` only its last turns.

    `choose_cuts` says where else to keep the value reached. A prompt whose text fills `window` is refused
    before it is hashed. With `count_pieces` in the tokenizer's place, the result is good only for a count.
    """
    rendered, origin = _render(model, conversation, options, start)
    size = {**conversation.size, PROMPT: _most_bytes(rendered.text)}
    share = start.limit_share + limit_share(size) if start.characters or choose_cuts else 0
    if start.characters and (
        share >= 1 or not (rendered.ends_as_given and _may_resume(rendered, start, origin))
    ):
        raise CannotResume
    PROMPT.check(size[PROMPT])

    cuts = (
        [cut for cut in choose_cuts(rendered) if _may_cut(rendered, start, origin, cut)]
        if choose_cuts and rendered.ends_as_given
        else []
    )
    slices = _slices(rendered, [origin, *cuts])
    pieces = [piece for own in slices for piece in own.pieces]
    runs = () if count_pieces else model.tokenizer.runs(pieces)

    reached, lengths, prefix = [], iter(count_pieces(pieces)) if count_pieces else map(len, runs), start
    for own in slices:
        prefix = Prefix(
            prefix.text_tokens + sum(islice(lengths, len(own.pieces))),
            prefix.image_tokens + image_tokens_in(own.messages),
            prefix.characters + own.end - own.begin,
            bool(rendered.given.tools),
            share,
            start.has_image_notes,
        )
        reached.append(prefix)

    # The image rule can overstate a photo fourfold, so only the engine can tell whether images fit.
    if window and (tokens := prefix.text_tokens) >= window:
        raise PromptTooLong(tokens, min(window, tokens - 1))  # one that just fills it leaves no room to reply
    if start.details:
        # A few small files can declare billions of pixels. Such a prompt is sent, but not cached.
        is_cached = prefix.tokens <= POSITIONS.most
        positions = _positions(rendered, runs, origin.offset) if is_cached else b""
        details = start.details if start.characters else _with_tools(start.details, conversation, rendered)
        reached = list(_with_details(reached, slices, memoryview(positions), details, start.tokens, rendered))
        cuts = cuts if is_cached else []
    return PreparedPrompt(reached[-1], list(zip(cuts, reached, strict=False)), size, rendered, runs)


def _render(
    model: ServedModel, conversation: Conversation, options: ResolvedOptions, start: Prefix
) -> tuple[Rendered, Cut]:
    """The prompt, and the place in it where `start` ends."""
    if start.characters:
        rendered = Rendered(model, after_stub(conversation.messages, start.has_tools), options)
        return rendered, end_of_stub(rendered)
    return render(model, conversation, options), _BEGINNING


def _most_bytes(text: str) -> int:
    """A bound on a prompt's size, which is exact where it is anywhere near the limit."""
    return 4 * len(text) if len(text) < PROMPT.most // 16 else utf8_length(text)


def _may_resume(rendered: Rendered, start: Prefix, origin: Cut) -> bool:
    return rendered.model.tokenizer.may_resume(start.characters, None, rendered.text[origin.offset :])


def _may_cut(rendered: Rendered, start: Prefix, origin: Cut, cut: Cut) -> bool:
    before = rendered.text[max(origin.offset, cut.offset - _CONTEXT) : cut.offset]
    offset = start.characters + cut.offset - origin.offset
    return bool(before) and rendered.model.tokenizer.may_resume(offset, before, rendered.text[cut.offset :])


def _slices(rendered: Rendered, starts: list[Cut]) -> list[_Slice]:
    messages, cut = rendered.conversation.messages, rendered.model.tokenizer.cut
    return [
        _Slice(messages[first:after], begin, end, cut(rendered.between(begin, end)))
        for (first, begin), (after, end) in pairwise([*starts, (len(messages), len(rendered.text))])
    ]


def _positions(rendered: Rendered, runs: Sequence[Run], offset: int) -> "array[int]":
    ids = array("Q")
    for run in runs:
        ids.fromlist(run.ids)
    return with_images(ids, rendered, offset)


def bare_tools(conversation: Conversation) -> tuple[Tool, ...]:
    """Its tools without their descriptions and schemas, which is all that a reply needs of them."""
    return tuple(replace(tool, description=None, parameters=None) for tool in conversation.tools)


def _with_tools(details: Details, offered: Conversation, rendered: Rendered) -> Details:
    return details._replace(
        engine_input=EngineInput.of_tools(rendered.conversation.tools),
        tools=bare_tools(offered),
        tool_hashes=tuple(details.parts.digest(tool.definition) for tool in offered.tools),
    )


def _with_details(
    counted: list[Prefix],
    slices: list[_Slice],
    positions: memoryview,
    details: Details,
    origin: int,
    rendered: Rendered,
) -> Iterator[Prefix]:
    """Hash each slice, and write it for the engine. `positions` begin at the token `origin`."""
    edges = pairwise([0, *(prefix.tokens - origin for prefix in counted)])
    for prefix, own, (first, after) in zip(counted, slices, edges, strict=True):
        details = details._replace(
            blocks=details.blocks.extended(positions[first:after]),
            parts=details.parts.extended(own.messages, rendered.text[own.begin : own.end]),
            engine_input=details.engine_input.extended(own.messages, rendered.model.renderer.quirks),
        )
        yield prefix._replace(details=details)
