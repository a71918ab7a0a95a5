"""The backend for tokenizer.json."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import tokenizers

from tokentell.plugin.config import TokenizerConfig
from tokentell.plugin.engine import encode_all
from tokentell.plugin.nfc import has_late_mark, older_nfc
from tokentell.plugin.tokenizer import Run, Segment, Tokenizer

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class FastTokenizer(Tokenizer):
    def __init__(self, tokenizer_json: Path, *config_files: Path) -> None:
        source = tokenizers.Tokenizer.from_file(tokenizer_json)
        self._engine = source.compile()
        if missing := self._tokens_only_in(TokenizerConfig(config_files)):
            source.add_tokens(missing)
            self._engine = source.compile()
        self._uses_nfc = isinstance(source.normalizer, tokenizers.normalizers.NFC)
        self._source_json = source.to_str() if self._uses_nfc else ""

    def runs(self, segments: Sequence[Segment]) -> Iterator[Run]:
        for special, group in groupby(segments, attrgetter("special")):
            texts = [segment.text for segment in group]
            late = self._uses_nfc and any(map(has_late_mark, texts))
            yield from encode_all(self._older_nfc_engine if late else self._engine, texts, special=special)

    @cached_property
    def _older_nfc_engine(self) -> tokenizers.CompiledTokenizer:
        source = tokenizers.Tokenizer.from_str(self._source_json)
        source.normalizer = older_nfc()
        return source.compile()

    def _tokens_only_in(self, config: TokenizerConfig) -> list[tokenizers.AddedToken]:
        """Some makers list a token in the configuration alone, and transformers adds it from there."""
        listed = {token["content"]: token for token in config.added_tokens.values()}
        listed |= {text: {"special": True} for text in config.special_texts if text not in listed}
        known = {token.content for token in self._engine.added_tokens.values()}
        return [
            tokenizers.AddedToken(text, **{flag: token.get(flag, False) for flag in _TOKEN_FLAGS})
            for text, token in listed.items()
            if text not in known
        ]
