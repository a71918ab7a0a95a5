"""What transformers saves beside a tokenizer, read as transformers reads it."""

import json
from collections.abc import Iterable
from pathlib import Path

from tokentell.conversation import Json

CONFIG = "tokenizer_config.json"
CONFIG_FILES = (CONFIG, "special_tokens_map.json", "added_tokens.json")


class TokenizerConfig:
    """The added and special tokens of tokenizer_config.json, or of the older layout's three files."""

    def __init__(self, paths: Iterable[Path]) -> None:
        found = {path.name: json.loads(path.read_bytes()) for path in paths}
        self.values, special_tokens, added_tokens = (found.get(name, {}) for name in CONFIG_FILES)
        listed = self.values.get("added_tokens_decoder")
        if listed is None:  # the older layout, in three files
            self.values |= special_tokens
            listed = {token_id: {"content": text} for text, token_id in added_tokens.items()}
        self.added_tokens: dict[int, Json] = dict(sorted((int(i), token) for i, token in listed.items()))

    @property
    def named_tokens(self) -> dict[str, str]:
        """The texts of `bos_token` and the like, which templates use as variables."""
        named = {name: _text(token) for name, token in self.values.items() if name.endswith("_token")}
        return {name: text for name, text in named.items() if text}

    @property
    def special_texts(self) -> list[str]:
        """Every text that is to be one token, though it may have no id yet."""
        others = self.values.get("additional_special_tokens") or self.values.get("extra_special_tokens") or []
        texts = map(_text, others.values() if isinstance(others, dict) else others)
        return [*self.named_tokens.values(), *filter(None, texts)]


def _text(token: object) -> str:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else ""
