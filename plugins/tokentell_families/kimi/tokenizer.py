"""Kimi's tiktoken ranks, with the cuts that Moonshot makes in long text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from tokentell.plugin import ModelFiles, Ranks, RanksTokenizer, Run, Segment

_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = "|".join(
    [
        r"[\p{Han}]+",
        f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}",
        f"{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)

_LONGEST_TEXT, _LONGEST_RUN = 400_000, 25_000  # code points
_RUN = re.compile(r"\s+|\S+")


class KimiTokenizer(RanksTokenizer):
    def __init__(
        self, files: ModelFiles, special_tokens: Mapping[str, int], *, special_in_text: bool
    ) -> None:
        super().__init__(files.shared(_ranks, "tiktoken.model"), special_tokens)
        self.special_in_text = special_in_text

    def runs(self, segments: Sequence[Segment]) -> Iterable[Run]:
        return super().runs([piece for segment in segments for piece in _cut(segment)])


def _ranks(path: Path) -> Ranks:
    return Ranks(path, PATTERN)


def _cut(segment: Segment) -> Iterator[Segment]:
    if len(segment.text) <= _LONGEST_RUN:
        yield segment
        return
    for offset in range(0, len(segment.text), _LONGEST_TEXT):
        text = segment.text[offset : offset + _LONGEST_TEXT]
        for start, end in pairwise([0, *_cuts_in_long_runs(text), len(text)]):
            yield Segment(text[start:end], segment.special)


def _cuts_in_long_runs(text: str) -> Iterator[int]:
    """A run long enough to be cut spans two probes, so only the probes are looked at."""
    stride, end = _LONGEST_RUN // 2, 0
    for probe in range(0, len(text), stride):
        if probe >= end:
            end = probe + _run_length(text, probe)
            if end - probe > stride:
                start = probe + 1 - _run_length(text[max(probe - stride, 0) : probe + 1][::-1], 0)
                yield from range(start + _LONGEST_RUN, end, _LONGEST_RUN)


def _run_length(text: str, start: int) -> int:
    return next(_RUN.finditer(text, start)).end() - start
