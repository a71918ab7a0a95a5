"""The backend for tiktoken ranks, run on the tokenizers engine: the same ids, ten times as fast."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import tokenizers

from tokentell.plugin.engine import encode_all
from tokentell.plugin.tokenizer import Run, SplittingTokenizer

# Byte-level BPE spells each byte as one visible character; the invisible ones move up to U+0100.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTE_SPELLING = {byte: 0x100 + index for index, byte in enumerate(_INVISIBLE_BYTES)}


class Ranks:
    """A tiktoken ranks file and its split pattern, which models with other special tokens can share."""

    def __init__(self, path: Path, pattern: str) -> None:
        words = path.read_bytes().split()
        tokens = (base64.b64decode(word).decode("latin-1").translate(_BYTE_SPELLING) for word in words[::2])
        vocabulary = dict(zip(tokens, map(int, words[1::2]), strict=True))
        merges = [
            (token[:cut], token[cut:])
            for token in sorted(vocabulary, key=vocabulary.__getitem__)
            for cut in range(1, len(token))
            if token[:cut] in vocabulary and token[cut:] in vocabulary
        ]
        model = tokenizers.models.BPE(vocabulary, merges, ignore_merges=True, byte_level=True)
        source = tokenizers.Tokenizer(model)
        source.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern))
        self.engine = source.compile()
        self.size = len(vocabulary)


class RanksTokenizer(SplittingTokenizer):
    def __init__(self, ranks: Ranks, special_tokens: Mapping[str, int]) -> None:
        super().__init__(special_tokens)
        self._ranks = ranks

    def ordinary_runs(self, texts: list[str]) -> Sequence[Run]:
        return encode_all(self._ranks.engine, texts)
