"""Splitting a text into chunks that each fit a budget of tokens.

A piece that is too long is cut at the coarsest kind of boundary that it has, until every piece fits.
Neighbours are then joined as far as their counts allow, and each chunk is counted again, since tokens can
change at a joint. Each round is one call to the tokenizer.

    Jam is sweet.¶¶Figs dry well in the sun. Plums do not.      too long
    Jam is sweet.¶¶ | Figs dry well in the sun. Plums do not.   by paragraphs: the second is still too long
    Jam is sweet.¶¶ | Figs dry well in the sun. | Plums do not. by sentences
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import regex

from tokentell.errors import InvalidRequest
from tokentell.limits import Limit
from tokentell.models.served import ServedModel
from tokentell.prompts.text import count_texts

# Each ends at a boundary. A space goes with the word after it, as it does in a token.
_BOUNDARIES = (
    re.compile(r"\n[ \t\r]*+\n(?:[ \t\r]*+\n)*+"),  # a paragraph
    re.compile(r"[.!?…:;][\"')\]”’»]?[ \t]*+\r?\n"),  # a sentence that ends its line
    re.compile(r"[.!?…؟।][\"')\]”’»]?(?= )|[。！？][”’」』）]?+(?![。！？\s])"),  # any other sentence
    re.compile(r"\n"),
    re.compile(r"[^ \t\n](?=[ \t])|[，、；]"),  # a word
)
_CHARACTER = regex.compile(r"\X")  # as a reader sees one: with its accents, or a whole joined emoji
_PIECES_TO_A_CHUNK = 8  # shorter ones are not worth counting apart
_LONGEST_STRIDE = 256  # characters
_AT_ONCE = 20_000  # pieces


class Chunk(NamedTuple):
    """A part of a text, and its exact count."""

    text: str
    tokens: int


def split(model: ServedModel, text: str, max_tokens: int, most_chunks: Limit | None = None) -> list[Chunk]:
    """Split a text into chunks of at most `max_tokens`, which join back to it."""
    pieces = list(_counted(model, [text] if text else []))
    if most_chunks and pieces:
        most_chunks.check(pieces[0].tokens // max_tokens)
    while any(piece.tokens > max_tokens for piece in pieces):
        cuts = {n: _cut(piece, max_tokens) for n, piece in enumerate(pieces) if piece.tokens > max_tokens}
        new = _counted(model, (part for parts in cuts.values() for part in parts))
        pieces = [
            own for n, old in enumerate(pieces) for own in (islice(new, len(cuts[n])) if n in cuts else [old])
        ]
    return _joined(model, list(_grouped(pieces, max_tokens)), max_tokens)


def _counted(model: ServedModel, texts: Iterable[str]) -> Iterator[Chunk]:
    remaining = iter(texts)
    while batch := list(islice(remaining, _AT_ONCE)):
        yield from map(Chunk, batch, count_texts(model, batch))


def _cut(piece: Chunk, max_tokens: int) -> list[str]:
    """Cut a piece at its coarsest boundaries. Only a character that is itself too long is taken apart."""
    text = piece.text
    stride = min(len(text) * max_tokens // (piece.tokens * _PIECES_TO_A_CHUNK), _LONGEST_STRIDE)
    finders: list[Callable[[str, int, int], int]] = [partial(_boundary_after, own) for own in _BOUNDARIES]
    for find in *finders, _character_after:
        for skipped in (stride, 0) if find(text, 0, 0) < len(text) else ():
            edges = [0]
            while edges[-1] < len(text):
                edges.append(find(text, edges[-1], skipped))
            if len(edges) > 2:
                return [text[start:end] for start, end in pairwise(edges)]
    if len(text) == 1:
        raise InvalidRequest(f"max_tokens is too small: the character {text!r} takes {piece.tokens} tokens")
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _boundary_after(pattern: re.Pattern[str], text: str, start: int, skipped: int) -> int:
    found = pattern.search(text, start + skipped)
    return found.end() if found else len(text)


def _character_after(text: str, start: int, skipped: int) -> int:
    nearby = text[start : start + skipped + _LONGEST_STRIDE]  # to pair flags, it looks back as far as it can
    found = _CHARACTER.match(nearby, skipped)
    return start + found.end() if found else len(text)


def _grouped(pieces: list[Chunk], max_tokens: int) -> Iterator[list[Chunk]]:
    start = total = 0
    for number, piece in enumerate(pieces):
        if (total := total + piece.tokens) > max_tokens:
            yield pieces[start:number]
            start, total = number, piece.tokens
    if pieces:
        yield pieces[start:]


def _joined(model: ServedModel, groups: list[list[Chunk]], max_tokens: int) -> list[Chunk]:
    """Join and count each group. One that has grown too long at its joints is halved."""
    chunks: list[Chunk] = []
    joined = _counted(model, ("".join([piece.text for piece in group]) for group in groups))
    for group, chunk in zip(groups, joined, strict=True):
        halves = [group[: len(group) // 2], group[len(group) // 2 :]]
        chunks += [chunk] if chunk.tokens <= max_tokens else _joined(model, halves, max_tokens)
    return chunks
