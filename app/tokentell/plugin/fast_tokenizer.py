"""The backend for tokenizer.json."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import tokenizers

from tokentell.plugin.engine import encode_all
from tokentell.plugin.nfc import has_late_mark, older_nfc
from tokentell.plugin.tokenizer import Run, Segment, Tokenizer

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class FastTokenizer(Tokenizer):
    def __init__(self, tokenizer_json: Path, tokenizer_config: Path | None = None) -> None:
        source = tokenizers.Tokenizer.from_file(tokenizer_json)
        self._engine = source.compile()
        if tokenizer_config and (missing := self._tokens_only_in(tokenizer_config)):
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

    def _tokens_only_in(self, tokenizer_config: Path) -> list[tokenizers.AddedToken]:
        """Some makers list a token in the configuration alone, and transformers adds it from there."""
        listed = json.loads(tokenizer_config.read_bytes()).get("added_tokens_decoder", {})
        known = {token.content for token in self._engine.added_tokens.values()}
        return [
            tokenizers.AddedToken(token["content"], **{flag: token.get(flag, False) for flag in _TOKEN_FLAGS})
            for _, token in sorted(listed.items(), key=lambda item: int(item[0]))
            if token["content"] not in known
        ]
