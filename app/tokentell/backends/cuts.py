"""Where a long text can be cut with no token changing, so that every core can encode a piece.

The place is before a space that follows a visible character. In the split patterns below no branch
matches such a pair, none looks behind, and only white space looks ahead; every space begins a match
or continues white space. So a match ends there, and neither side depends on the other. NFC leaves
the pair alone too. A tokenizer with any other step is cut only before an added token.

For example, with `|` between the matches and `_` for a space:

    whole       Seven|_jars|,|_|_please
    safe        Seven|_jars|,  +  _|_please      the same matches
    not safe    Seven|_  +  jars|,|_|_please     `_jars` has fallen apart
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from tokenizers import AddedToken, Component, Tokenizer

from tokentell.conversation import Json
from tokentell.plugin.tokenizer import Prompt, Segment

PIECE_LENGTH = 32_768

_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = (f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*")
_WORDS = (
    rf"{_CONTRACTION}|{_LEAD}\p{{L}}+",
    "|".join(_CASED),
    "|".join(f"{w}{_CONTRACTION}?" for w in _CASED),
)
_DIGITS = (r"\p{N}", r"\p{N}{1,3}")
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
WORD_PATTERNS = {
    *(
        rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+{tail}*|{_SPACES}"
        for words in _WORDS
        for digits in _DIGITS
        for tail in (r"[\r\n]", r"[\r\n/]")
    ),
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES,
}
_EARLIER_PATTERNS = {*_DIGITS, "[一-龥぀-ゟ゠-ヿ]+"}


def can_cut(source: Tokenizer, added_tokens: list[AddedToken]) -> bool:
    """Whether cuts are safe for this tokenizer. The caller has checked that its normalizer is NFC or none."""
    patterns = [_pattern(step) for step in steps(source.pre_tokenizer)]
    return (
        source.piece_normalizer is None
        and bool(patterns)
        and patterns[-1] in WORD_PATTERNS
        and _EARLIER_PATTERNS.issuperset(patterns[:-1])
        and not any(token.lstrip or token.rstrip for token in added_tokens)
    )


def before_space(added_tokens: Iterable[str]) -> re.Pattern[str]:
    """A pattern for the space before which a cut is safe. It never matches inside an added token."""
    in_tokens = {before for token in added_tokens for before in re.findall(r"(\S) ", token)}
    return re.compile(rf" (?<=[^\s{re.escape(''.join(in_tokens))}] )")


def before_added_token(added_tokens: list[AddedToken]) -> re.Pattern[str] | None:
    """A pattern for the added tokens that are matched before all else, and that no other can reach into."""
    inner = {character for token in added_tokens for character in token.content[1:]}
    first = (token.content for token in added_tokens if not token.normalized and len(token.content) < 100)
    free = sorted(text for text in first if text[0] not in inner and not text[0].isspace())
    return re.compile(longest_of(free)) if free else None


def longest_of(texts: list[str]) -> str:
    """Build a pattern that matches the longest of these sorted texts.

    It branches letter by letter, since a flat one tries hundreds of tokens at every `<`.
    """
    branches = [
        re.escape(first) + (first and longest_of([text[1:] for text in group]))
        for first, group in groupby(texts, lambda text: text[:1])
    ]
    return f"(?:{'|'.join(reversed(branches))})" if len(branches) > 1 else "".join(branches)


def cut_long(prompt: Prompt, place: re.Pattern[str], *, ordinary_too: bool = True) -> Prompt:
    """Cut each segment at the first safe place after every `PIECE_LENGTH` characters."""
    if max([len(text) for text, _ in prompt], default=0) <= PIECE_LENGTH:
        return prompt
    return [
        Segment(piece, special)
        for text, special in prompt
        for piece in (_pieces(text, place) if special or ordinary_too else [text])
    ]


def _pieces(text: str, place: re.Pattern[str]) -> Iterator[str]:
    start = 0
    while found := place.search(text, start + PIECE_LENGTH + 1):
        yield text[start : (start := found.start())]
    yield text[start:]


def steps(component: Component | None) -> list[Json]:
    """The steps of a normalizer or pre-tokenizer, as tokenizer.json spells them."""
    if component is None:
        return []
    state: Any = json.loads(component.__getstate__())
    return state.get("pretokenizers", state.get("normalizers", [state]))  # type: ignore[no-any-return]


def _pattern(step: Json) -> str:
    """The pattern of a split that makes each match a piece, or "" for any other step."""
    if (step.get("behavior"), step.get("invert")) not in (("Isolated", False), ("Removed", True)):
        return ""
    pattern: str = step["pattern"].get("Regex", {}).get("pattern", "")
    return pattern.replace("\r", r"\r").replace("\n", r"\n")
