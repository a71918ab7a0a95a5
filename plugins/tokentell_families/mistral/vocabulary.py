"""A Mistral vocabulary, as mistral-common reads it, on the backends that are quicker than its own."""

import json
from base64 import b64decode
from pathlib import Path
from typing import Any

from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

from tokentell.plugin import ModelFiles, RanksTokenizer, SentencePieceTokenizer, Tokenizer


def load(files: ModelFiles, name: str) -> Any:
    """The library's `InstructTokenizer`, which has the vocabulary and lays conversations out."""
    return files.shared(_load, name, file_name=name)  # a SentencePiece model's version is in its name


def mistral_tokenizer(files: ModelFiles, name: str) -> Tokenizer:
    tokenizer: Tokenizer
    if isinstance(tekken := load(files, name).tokenizer, Tekkenizer):
        special = {tekken.id_to_piece(token): token for token in range(tekken.num_special_tokens)}
        tokenizer = RanksTokenizer(files, name, files.json(name)["config"]["pattern"], special, _ranks)
    else:
        tokenizer = SentencePieceTokenizer(files.path(name))
    tokenizer.special_in_text = False
    return tokenizer


def _load(path: Path, file_name: str) -> Any:
    return MistralTokenizer.from_file(path).instruct_tokenizer


def _ranks(path: Path) -> dict[bytes, int]:
    """The ordinary tokens come after the special ones, and the file has more than the model uses."""
    tekken = json.loads(path.read_bytes())
    ids = range(tekken["config"]["default_num_special_tokens"], tekken["config"]["default_vocab_size"])
    return dict(zip((b64decode(token["token_bytes"]) for token in tekken["vocab"]), ids, strict=False))
