"""Where a long text can be cut with no token changing, so that every core can encode a piece.

The place is before a space that follows a visible character. In the split patterns below no branch
matches such a pair, none looks behind, and only white space looks ahead; every space begins a match
or continues white space. So a match ends there, and neither side depends on the other. NFC leaves
the pair alone too. A tokenizer with any other step is never cut.

For example, with `|` between the matches and `_` for a space:

    whole       Seven|_jars|,|_|_please
    safe        Seven|_jars|,  +  _|_please      the same matches
    not safe    Seven|_  +  jars|,|_|_please     `_jars` has fallen apart
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from tokenizers import AddedToken, Component, Tokenizer

from tokentell.conversation import Json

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
_WORD_PATTERNS = {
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
_PLACE = re.compile(r"\S ")


def can_cut(source: Tokenizer, added_tokens: list[AddedToken]) -> bool:
    """Whether cuts are safe for this tokenizer. The caller has checked that its normalizer is NFC or none."""
    patterns = [_pattern(step) for step in steps(source.pre_tokenizer)]
    return (
        source.piece_normalizer is None
        and bool(patterns)
        and patterns[-1] in _WORD_PATTERNS
        and _EARLIER_PATTERNS.issuperset(patterns[:-1])
        and not any(token.lstrip or token.rstrip for token in added_tokens)
    )


def pieces(text: str, keep_whole: list[str]) -> Iterator[str]:
    """Cut a text at the first safe place after every `PIECE_LENGTH` characters.

    `keep_whole` are the added tokens that have a space in them. No cut falls inside one.
    """
    start, position = 0, PIECE_LENGTH
    while place := _PLACE.search(text, position):
        end = place.start() + 1
        if not any(token in text[max(end - len(token), 0) : end + len(token)] for token in keep_whole):
            yield text[start:end]
            start = end
        position = end + PIECE_LENGTH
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
