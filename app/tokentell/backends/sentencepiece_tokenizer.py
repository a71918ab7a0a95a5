"""The backend for a SentencePiece model."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from tokentell.backends.config import TokenizerConfig
from tokentell.backends.splitting_tokenizer import SplittingTokenizer
from tokentell.backends.token_bytes import from_sentencepiece
from tokentell.errors import ModelUnavailable
from tokentell.plugin.tokenizer import IdList, Run


class SentencePieceTokenizer(SplittingTokenizer):
    def __init__(self, model: Path, *config_files: Path) -> None:
        from sentencepiece import SentencePieceProcessor  # no bundled model needs it

        self._processor = pieces = SentencePieceProcessor(model_file=str(model))
        config = TokenizerConfig(config_files)
        strips = any(token.get("lstrip") or token.get("rstrip") for token in config.added_tokens.values())
        if strips or config.values.get("legacy") is False:
            raise ModelUnavailable(
                "tokenizer_config.json changes the spaces around special tokens, which SentencePiece alone "
                "cannot reproduce; add the model's tokenizer.json"
            )
        controls = (i for i in range(pieces.vocab_size()) if pieces.is_control(i) or pieces.is_unknown(i))
        special = {pieces.id_to_piece(i): i for i in controls}
        special |= {token["content"]: token_id for token_id, token in config.added_tokens.items()}
        for text in config.special_texts:
            known = pieces.piece_to_id(text)
            new = max(pieces.vocab_size() - 1, *special.values()) + 1
            special.setdefault(text, new if pieces.is_unknown(known) else known)
        super().__init__(special)

    def ordinary_runs(self, texts: list[str]) -> list[Run]:
        return [IdList(self._processor.encode(text)) for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        """Each text between special tokens loses the space that encoding put before it."""
        self._spelled(ids)
        runs = ((is_special, list(run)) for is_special, run in groupby(ids, self._special_bytes.__contains__))
        spell, unspace = super().decode, self._processor.decode
        return "".join([spell(run) if is_special else unspace(run) for is_special, run in runs])

    def token_bytes(self, token: int) -> bytes:
        return self._special_bytes.get(token) or from_sentencepiece(self._processor.id_to_piece(token))
