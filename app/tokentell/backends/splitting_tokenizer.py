"""Special tokens for a vocabulary that knows none: they are cut out, and the rest is encoded."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from tokentell.plugin.tokenizer import IdList, Prompt, Run, Segment, Tokenizer


class SplittingTokenizer(Tokenizer):
    """A base for backends that encode only ordinary text. It matches the special tokens for them."""

    def __init__(self, special_tokens: Mapping[str, int]) -> None:
        self.added_tokens = special_tokens
        self._special: dict[Segment, Run] = {Segment(text): IdList([i]) for text, i in special_tokens.items()}
        self._special_bytes = {i: text.encode() for text, i in special_tokens.items()}
        self._splitter = re.compile(f"({_longest_of(sorted(special_tokens)) or '(?!)'})")

    @abstractmethod
    def ordinary_runs(self, texts: list[str]) -> Iterable[Run]:
        """Encode texts with no regard to special tokens, giving one run for each."""

    def cut(self, prompt: Prompt) -> Prompt:
        pieces: list[Segment] = []
        for segment in prompt:
            if segment.special and segment not in self._special and self._splitter.search(segment.text):
                pieces += map(Segment, filter(None, self._splitter.split(segment.text)))
            else:
                pieces.append(segment)
        return pieces

    def runs(self, pieces: Prompt) -> Sequence[Run]:
        runs = {piece: self._special.get(piece) for piece in pieces}  # markup repeats, and is encoded once
        ordinary = [piece for piece, run in runs.items() if run is None]
        runs.update(zip(ordinary, self.ordinary_runs([piece.text for piece in ordinary]), strict=True))
        return list(map(runs.__getitem__, pieces))  # type: ignore[arg-type]


def _longest_of(texts: list[str]) -> str:
    """Build a pattern that matches the longest of these sorted texts.

    It branches letter by letter, since a flat one tries hundreds of tokens at every `<`.
    """
    branches = [
        re.escape(first) + (first and _longest_of([text[1:] for text in group]))
        for first, group in groupby(texts, lambda text: text[:1])
    ]
    return f"(?:{'|'.join(reversed(branches))})" if len(branches) > 1 else "".join(branches)
