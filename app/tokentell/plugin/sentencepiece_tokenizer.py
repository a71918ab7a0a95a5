"""The backend for a SentencePiece model."""

import json
from pathlib import Path

from tokentell.errors import ModelUnavailable
from tokentell.plugin.tokenizer import IdList, Run, SplittingTokenizer


class SentencePieceTokenizer(SplittingTokenizer):
    def __init__(self, model: Path, tokenizer_config: Path | None = None) -> None:
        from sentencepiece import SentencePieceProcessor  # no bundled model needs it

        self._processor = pieces = SentencePieceProcessor(model_file=str(model))
        config = json.loads(tokenizer_config.read_bytes()) if tokenizer_config else {}
        added = config.get("added_tokens_decoder", {})
        strips = any(token.get("lstrip") or token.get("rstrip") for token in added.values())
        if strips or config.get("legacy") is False:
            raise ModelUnavailable(
                "tokenizer_config.json changes the spaces around special tokens, which SentencePiece alone "
                "cannot reproduce; add the model's tokenizer.json"
            )
        controls = (i for i in range(pieces.vocab_size()) if pieces.is_control(i) or pieces.is_unknown(i))
        super().__init__(
            {pieces.id_to_piece(i): i for i in controls} | {t["content"]: int(i) for i, t in added.items()}
        )

    def ordinary_runs(self, texts: list[str]) -> list[Run]:
        return [IdList(self._processor.encode(text)) for text in texts]
