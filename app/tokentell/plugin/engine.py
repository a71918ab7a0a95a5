"""The one way into the tokenizers library's engine."""

from collections.abc import Sequence

from tokenizers import CompiledTokenizer

from tokentell.errors import Uncountable
from tokentell.plugin.tokenizer import Run


def encode_all(engine: CompiledTokenizer, texts: Sequence[str], *, special: bool = True) -> Sequence[Run]:
    try:
        return engine.encode_batch(
            texts, add_special_tokens=False, encode_special_tokens=not special, padding=None, truncation=None
        )
    except ValueError as error:  # a split pattern can give up on megabytes of white space
        raise Uncountable(f"this model's tokenizer cannot encode the text: {error}") from None
