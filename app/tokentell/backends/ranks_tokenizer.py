"""The backend for tiktoken ranks."""

import binascii
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import tokenizers

from tokentell.backends import cuts
from tokentell.backends.encoder import Encoder
from tokentell.backends.splitting_tokenizer import SplittingTokenizer
from tokentell.backends.token_bytes import from_byte_level, to_byte_level
from tokentell.errors import Uncountable
from tokentell.plugin.model import ModelFiles
from tokentell.plugin.tokenizer import IdList, Prompt, Run

Ranks = dict[bytes, int]


class _Codec(NamedTuple):
    encode: Callable[[list[str]], Iterable[Run]]
    token_bytes: Callable[[int], bytes]


def _read_ranks(path: Path) -> Ranks:
    words = path.read_bytes().split()
    return dict(zip(map(binascii.a2b_base64, words[::2]), map(int, words[1::2]), strict=True))


class RanksTokenizer(SplittingTokenizer):
    """Encodes tiktoken ranks with the tokenizers library, or with tiktoken in a brief process.

    Both give the same ids. tiktoken starts five times as fast, and runs a tenth as fast.
    `read` gets the ranks from the named file, or with no name from elsewhere.
    """

    def __init__(
        self,
        files: ModelFiles,
        name: str | None,
        pattern: str,
        special_tokens: Mapping[str, int],
        read: Callable[..., Ranks] = _read_ranks,
    ) -> None:
        super().__init__(special_tokens)
        names = [name] if name else []
        self._codec = files.shared(_load, *names, read=read, pattern=pattern, brief=files.brief)
        # A subclass may cut by position.
        if pattern in cuts.WORD_PATTERNS and type(self).cut is RanksTokenizer.cut:
            self.safe_cut = cuts.before_space(special_tokens)

    def cut(self, prompt: Prompt) -> Prompt:
        return super().cut(cuts.cut_long(prompt, self.safe_cut) if self.safe_cut else prompt)

    def ordinary_runs(self, texts: list[str]) -> Iterable[Run]:
        return self._codec.encode(texts)

    def token_bytes(self, token: int) -> bytes:
        return self._special_bytes.get(token) or self._codec.token_bytes(token)


def _load(*paths: Path, read: Callable[..., Ranks], pattern: str, brief: bool) -> _Codec:
    return (_on_tiktoken if brief else _on_tokenizers)(read(*paths), pattern)


def _on_tokenizers(ranks: Ranks, pattern: str) -> _Codec:
    vocabulary = {to_byte_level(token): rank for token, rank in ranks.items()}
    merges = [
        (left, right)
        for token in sorted(vocabulary, key=vocabulary.__getitem__)
        for cut in range(1, len(token))
        if (left := token[:cut]) in vocabulary and (right := token[cut:]) in vocabulary
    ]
    source = tokenizers.Tokenizer(
        tokenizers.models.BPE(vocabulary, merges, ignore_merges=True, byte_level=True)
    )
    source.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern))
    encoder = Encoder(source, source.compile())

    def token_bytes(token: int) -> bytes:
        return from_byte_level(encoder.common.compiled.id_to_token(token) or "")

    return _Codec(encoder.encode, token_bytes)


def _on_tiktoken(ranks: Ranks, pattern: str) -> _Codec:
    import tiktoken

    encoding = tiktoken.Encoding("ranks", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def encode(texts: list[str]) -> list[Run]:
        try:  # encode_ordinary would panic where this raises
            return [IdList(encoding.encode(text, disallowed_special=())) for text in texts]
        except ValueError as error:
            raise Uncountable(f"this model's tokenizer cannot encode the text: {error}") from None

    return _Codec(encode, encoding.decode_single_token_bytes)
