"""Kimi's tiktoken ranks, with the cuts that Moonshot makes in long text."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from tokentell.plugin import ModelFiles, Prompt, RanksTokenizer, Segment
from tokentell_families.kimi.k3 import K3_SPECIAL_TOKENS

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
_SPECIAL_IDS = range(163_584, 163_840)
_RUN = re.compile(r"\s+|\S+")


class _KimiTokenizer(RanksTokenizer):
    def __init__(self, files: ModelFiles, special_tokens: Mapping[str, int]) -> None:
        super().__init__(files, "tiktoken.model", PATTERN, special_tokens)

    def cut(self, prompt: Prompt) -> Prompt:
        if max([len(text) for text, _ in prompt], default=0) > _LONGEST_RUN:
            prompt = [piece for segment in prompt for piece in _cut(segment)]
        return super().cut(prompt)


class K3Tokenizer(_KimiTokenizer):
    special_in_text = False

    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files, K3_SPECIAL_TOKENS)


class K2Tokenizer(_KimiTokenizer):
    def __init__(self, files: ModelFiles) -> None:
        listed = files.json("tokenizer_config.json")["added_tokens_decoder"]
        names = {i: f"<|reserved_token_{i}|>" for i in _SPECIAL_IDS}
        names |= {int(i): token["content"] for i, token in listed.items()}
        super().__init__(files, {name: i for i, name in names.items()})

    def may_resume(self, offset: int, before: str | None, after: str) -> bool:
        """Whether no cut falls in `after`, and no long run spans the boundary.

        K2's prompt is one text, so its cuts depend on where in the prompt a text stands.
        """
        reach = _LONGEST_RUN // 3  # also far more than the stub that `after` was counted behind
        return (
            offset % _LONGEST_TEXT + len(after) + reach < _LONGEST_TEXT
            and _run_length(after, 0) < reach
            and (before is None or any(map(str.isspace, before[:-reach:-1])))
        )


def _cut(segment: Segment) -> Iterator[Segment]:
    for offset in range(0, len(segment.text), _LONGEST_TEXT):
        text = segment.text[offset : offset + _LONGEST_TEXT]
        for start, end in pairwise([0, *_cuts_in_long_runs(text), len(text)]):
            yield Segment(text[start:end], segment.special)


def _cuts_in_long_runs(text: str) -> Iterator[int]:
    """Yield the offsets at which long runs of white space, or of anything else, are cut.

    A run long enough to be cut spans two probes, so only the probes are looked at.
    """
    stride, end = _LONGEST_RUN // 2, 0
    for probe in range(0, len(text), stride):
        if probe >= end:
            end = probe + _run_length(text, probe)
            if end - probe > stride:
                start = probe + 1 - _run_length(text[max(probe - stride, 0) : probe + 1][::-1], 0)
                yield from range(start + _LONGEST_RUN, end, _LONGEST_RUN)


def _run_length(text: str, start: int) -> int:
    return next(_RUN.finditer(text, start)).end() - start
