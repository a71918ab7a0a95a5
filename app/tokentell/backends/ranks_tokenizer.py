"""The backend for tiktoken ranks."""

import binascii
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import tokenizers

from tokentell.backends.encoder import Encoder
from tokentell.backends.splitting_tokenizer import SplittingTokenizer
from tokentell.backends.token_bytes import from_byte_level, to_byte_level
from tokentell.errors import Uncountable
from tokentell.plugin.model import ModelFiles
from tokentell.plugin.tokenizer import IdList, Run

Ranks = dict[bytes, int]


class _Codec(NamedTuple):
    encode: Callable[[list[str]], Iterable[Run]]
    token_bytes: Callable[[int], bytes]


class RanksTokenizer(SplittingTokenizer):
    """Encodes tiktoken ranks with the tokenizers library, or with tiktoken in a brief process.

    Both give the same ids. tiktoken starts five times as fast, and runs a tenth as fast.
    `ranks` is the name of a file in tiktoken's format, or a function that returns them.
    """

    def __init__(
        self,
        files: ModelFiles,
        ranks: str | Callable[[], Ranks],
        pattern: str,
        special_tokens: Mapping[str, int],
    ) -> None:
        super().__init__(special_tokens)
        backend = _on_tiktoken if files.brief else _on_tokenizers
        if isinstance(ranks, str):
            self._codec = files.shared(_from_file, ranks, backend=backend, pattern=pattern)
        else:
            self._codec = files.shared(_from_function, read=ranks, backend=backend, pattern=pattern)

    def ordinary_runs(self, texts: list[str]) -> Iterable[Run]:
        return self._codec.encode(texts)

    def token_bytes(self, token: int) -> bytes:
        return self._special_bytes.get(token) or self._codec.token_bytes(token)


def _from_file(path: Path, backend: Callable[[Ranks, str], _Codec], pattern: str) -> _Codec:
    words = path.read_bytes().split()
    return backend(
        dict(zip(map(binascii.a2b_base64, words[::2]), map(int, words[1::2]), strict=True)), pattern
    )


def _from_function(
    read: Callable[[], Ranks], backend: Callable[[Ranks, str], _Codec], pattern: str
) -> _Codec:
    return backend(read(), pattern)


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
