"""The backend for tokenizer.json."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import tokenizers

from tokentell.backends import cuts
from tokentell.backends.config import TokenizerConfig
from tokentell.backends.encoder import Encoder
from tokentell.backends.nfc import fenced, fenced_nfc
from tokentell.backends.token_bytes import from_byte_level, from_sentencepiece, to_byte_level
from tokentell.errors import UnknownToken
from tokentell.plugin.tokenizer import Prompt, Run, Tokenizer

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class FastTokenizer(Tokenizer):
    """Encodes with the tokenizers library, and cuts long texts where that changes no token."""

    _cut_at: re.Pattern[str] | None = None

    def __init__(self, tokenizer_json: Path, *config_files: Path) -> None:
        source = tokenizers.Tokenizer.from_file(tokenizer_json)
        normalizers = [step["type"] for step in cuts.steps(source.normalizer)]
        self._uses_nfc = normalizers == ["NFC"]
        if self._uses_nfc:
            source.normalizer = fenced_nfc()
        self._encoder = Encoder(source, compiled := _compile(source, TokenizerConfig(config_files)))
        added = list(compiled.added_tokens.values())
        self._added_ids = set(compiled.added_tokens)
        space = compiled.token_to_id(to_byte_level(b" "))
        is_byte_level = space is not None and compiled.decode([space]) == " "
        self._read_token = from_byte_level if is_byte_level else from_sentencepiece
        if not any(
            token.single_word or token.lstrip or (token.normalized and normalizers) for token in added
        ):
            self.added_tokens = {token.content for token in added}
            if (self._uses_nfc or not normalizers) and cuts.can_cut(source, added):
                self._cut_at = cuts.before_space(self.added_tokens)
                if type(self).cut is FastTokenizer.cut:  # a subclass may cut by position
                    self.safe_cut = self._cut_at
            else:
                self._cut_at = cuts.before_added_token(added)

    def cut(self, prompt: Prompt) -> Prompt:
        return (
            cuts.cut_long(prompt, self._cut_at, ordinary_too=bool(self.safe_cut)) if self._cut_at else prompt
        )

    def runs(self, pieces: Prompt) -> Sequence[Run]:
        runs: list[Run] = []
        for special, group in groupby(pieces, attrgetter("special")):
            texts = [piece.text for piece in group]
            runs += self._encoder.encode(
                list(map(fenced, texts)) if self._uses_nfc else texts, special=special
            )
        return runs

    def decode(self, ids: Sequence[int]) -> str:
        compiled = self._encoder.common.compiled
        for token in set(ids):  # the library would pass over an unknown id
            if not 0 <= token < 1 << 32 or compiled.id_to_token(token) is None:
                raise UnknownToken(token)
        return compiled.decode(ids, skip_special_tokens=False)

    def token_bytes(self, token: int) -> bytes:
        spelled = self._encoder.common.compiled.id_to_token(token) or ""
        return spelled.encode() if token in self._added_ids else self._read_token(spelled)


def _compile(source: tokenizers.Tokenizer, config: TokenizerConfig) -> tokenizers.CompiledTokenizer:
    """Compile the tokenizer, with any tokens that only its configuration lists.

    Some makers list a token there alone, and transformers adds it from there.
    """
    encoder = source.compile()
    listed = {token["content"]: token for token in config.added_tokens.values()}
    listed |= {text: {"special": True} for text in config.special_texts if text not in listed}
    known = {token.content for token in encoder.added_tokens.values()}
    missing = [
        tokenizers.AddedToken(text, **{flag: token.get(flag, False) for flag in _TOKEN_FLAGS})
        for text, token in listed.items()
        if text not in known
    ]
    if missing:
        source.add_tokens(missing)
    return source.compile() if missing else encoder
