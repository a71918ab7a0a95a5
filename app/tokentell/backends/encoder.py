"""The one way into the tokenizers library's encoder."""

import pickle
import threading
from collections.abc import Sequence
from typing import cast

from tokenizers import CompiledTokenizer

from tokentell.errors import Uncountable
from tokentell.heap import resident_bytes, return_free_memory
from tokentell.plugin.tokenizer import Run

_LONG_TEXT = 500_000  # characters; most long texts come cut into far shorter pieces
_MOST_GROWTH = 64 << 20


class Encoder:
    """Encodes with a compiled tokenizer, and replaces it by a copy once its memory has swollen.

    A compiled tokenizer never gives back its working memory, which is 45 bytes for each byte of its
    longest word.
    """

    def __init__(self, compiled: CompiledTokenizer) -> None:
        self._current: CompiledTokenizer | bytes = compiled  # bytes: pickled, while it is replaced
        self._growth = 0
        self._lock, self._renewing = threading.Lock(), threading.Lock()

    @property
    def compiled(self) -> CompiledTokenizer:
        with self._lock:
            if isinstance(self._current, bytes):
                self._current = cast(CompiledTokenizer, pickle.loads(self._current))
            return self._current

    def encode(self, texts: Sequence[str], *, special: bool = True) -> Sequence[Run]:
        before = resident_bytes() if max(map(len, texts), default=0) > _LONG_TEXT else 0
        try:
            return self.compiled.encode_batch(
                texts,
                add_special_tokens=False,
                encode_special_tokens=not special,
                padding=None,
                truncation=None,
            )
        except ValueError as error:  # a split pattern can give up on megabytes of white space
            raise Uncountable(f"this model's tokenizer cannot encode the text: {error}") from None
        finally:
            if before:
                self._note_growth(resident_bytes() - before)

    def _note_growth(self, size: int) -> None:
        self._growth += max(size, 0)
        if self._growth > _MOST_GROWTH and self._renewing.acquire(blocking=False):
            renewal = threading.Timer(0.1, self._renew)  # it takes a second, so the reply goes first
            renewal.daemon = True
            renewal.start()

    def _renew(self) -> None:
        try:
            self._current, self._growth = pickle.dumps(self.compiled), 0
            return_free_memory()  # first, or the copy would come on top
            self.compiled  # noqa: B018 (now, and not at the next count)
            return_free_memory()
        finally:
            self._renewing.release()
