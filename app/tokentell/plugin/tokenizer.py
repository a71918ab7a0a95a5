"""The interface of the three tokenizer backends."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol


class Segment(NamedTuple):
    """A stretch of a prompt that is encoded on its own. Most prompts are one segment."""

    text: str
    special: bool = True  # False where text that spells a special token stays ordinary text


class Run(Protocol):
    """Token ids whose number is known without building their list."""

    @property
    def ids(self) -> list[int]: ...

    def __len__(self) -> int: ...


class IdList(list[int]):
    @property
    def ids(self) -> list[int]:
        return self


class Tokenizer(ABC):
    """Encodes exactly what it is given: no start token, no padding, no truncation."""

    special_in_text = True  # whether a caller's text that spells a special token becomes that token

    @abstractmethod
    def runs(self, segments: Sequence[Segment]) -> Iterable[Run]:
        """The segments' tokens, in order, in any number of runs."""

    def encode(self, segments: Sequence[Segment]) -> list[int]:
        return [token for run in self.runs(segments) for token in run.ids]

    def count(self, segments: Sequence[Segment]) -> int:
        return sum(map(len, self.runs(segments)))


class SplittingTokenizer(Tokenizer):
    """For a vocabulary that knows no special tokens: they are cut out, and the rest is encoded."""

    def __init__(self, special_tokens: Mapping[str, int]) -> None:
        self._special = {text: IdList([token]) for text, token in special_tokens.items()}
        longest_first = sorted(special_tokens, key=len, reverse=True)
        self._splitter = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    @abstractmethod
    def ordinary_runs(self, texts: list[str]) -> Iterable[Run]:
        """One run for each text."""

    def runs(self, segments: Sequence[Segment]) -> Iterable[Run]:
        splits = [self._splitter.split(text) if special else [text] for text, special in segments]
        ordinary = iter(self.ordinary_runs([text for split in splits for text in split[::2] if text]))
        return [
            self._special[text] if index % 2 else next(ordinary)
            for split in splits
            for index, text in enumerate(split)
            if text
        ]
