"""The backend for tokenizer.json."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import tokenizers

from tokentell.plugin import cuts
from tokentell.plugin.config import TokenizerConfig
from tokentell.plugin.engine import encode_all
from tokentell.plugin.nfc import has_late_mark, older_nfc
from tokentell.plugin.tokenizer import Prompt, Run, Segment, Tokenizer

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class FastTokenizer(Tokenizer):
    def __init__(self, tokenizer_json: Path, *config_files: Path) -> None:
        self._path, self._config = tokenizer_json, TokenizerConfig(config_files)
        source = tokenizers.Tokenizer.from_file(tokenizer_json)
        self._engine = self._compile(source)
        added = list(self._engine.added_tokens.values())
        normalizers = [step["type"] for step in cuts.steps(source.normalizer)]
        self._uses_nfc = normalizers == ["NFC"]
        self._can_cut = False
        if not any(token.single_word or (token.normalized and normalizers) for token in added):
            self.added_tokens = {token.content for token in added}
            self._can_cut = cuts.can_cut(source, added)
        self._tokens_with_spaces = [token for token in self.added_tokens if " " in token]

    def cut(self, prompt: Prompt) -> Prompt:
        if not self._can_cut or max([len(text) for text, _ in prompt], default=0) <= cuts.PIECE_LENGTH:
            return prompt
        whole = self._tokens_with_spaces
        return [Segment(piece, special) for text, special in prompt for piece in cuts.pieces(text, whole)]

    def runs(self, pieces: Prompt) -> Sequence[Run]:
        runs: list[Run] = []
        for special, group in groupby(pieces, attrgetter("special")):
            texts = [piece.text for piece in group]
            late = self._uses_nfc and any(map(has_late_mark, texts))
            runs += encode_all(self._older_nfc_engine if late else self._engine, texts, special=special)
        return runs

    @cached_property
    def _older_nfc_engine(self) -> tokenizers.CompiledTokenizer:
        source = tokenizers.Tokenizer.from_file(self._path)
        source.normalizer = older_nfc()
        return self._compile(source)

    def _compile(self, source: tokenizers.Tokenizer) -> tokenizers.CompiledTokenizer:
        """Some makers list a token in the configuration alone, and transformers adds it from there."""
        engine = source.compile()
        listed = {token["content"]: token for token in self._config.added_tokens.values()}
        listed |= {text: {"special": True} for text in self._config.special_texts if text not in listed}
        known = {token.content for token in engine.added_tokens.values()}
        missing = [
            tokenizers.AddedToken(text, **{flag: token.get(flag, False) for flag in _TOKEN_FLAGS})
            for text, token in listed.items()
            if text not in known
        ]
        if missing:
            source.add_tokens(missing)
        return source.compile() if missing else engine
