"""The interface of a tokenizer."""

import codecs
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple, Protocol

from tokentell.errors import UnknownToken, Unsupported


class Segment(NamedTuple):
    """A piece of a prompt that is encoded on its own. Most prompts are one segment."""

    text: str
    special: bool = True  # False where text that spells a special token stays ordinary text


Prompt = Sequence[Segment]


class Run(Protocol):
    """Token ids whose number is known without building their list."""

    @property
    def ids(self) -> list[int]: ...

    def __len__(self) -> int: ...


class IdList(list[int]):
    """A `Run` that is a plain list of ids."""

    @property
    def ids(self) -> list[int]:
        return self


class Tokenizer:
    """Encodes exactly what it is given: no start token, no padding, no truncation."""

    special_in_text = True  # whether a caller's text that spells a special token becomes that token
    added_tokens: Collection[str] = ()  # all of them, if each is matched whatever stands beside it
    safe_cut: re.Pattern[str] | None = None  # matches a space before which a cut changes no token

    def encode(self, text: str) -> list[int]:
        """A text's token ids. A tokenizer of your own needs only this, or else `runs`."""
        if type(self).runs is Tokenizer.runs:
            raise NotImplementedError(f"{type(self).__name__} needs an `encode` method")
        return self.token_ids([Segment(text)])

    def cut(self, prompt: Prompt) -> Prompt:
        """Cut a prompt into pieces to encode apart: where the tokenizer demands it, or to use every core."""
        return prompt

    def runs(self, pieces: Prompt) -> Sequence[Run]:
        """Encode the pieces that `cut` gave, giving one run for each."""
        return [IdList(self.encode(piece.text)) for piece in pieces]

    def token_ids(self, prompt: Prompt) -> list[int]:
        return [token for run in self.runs(self.cut(prompt)) for token in run.ids]

    def count(self, prompt: Prompt) -> int:
        return sum(map(len, self.runs(self.cut(prompt))))

    def count_each(self, segments: Sequence[Segment]) -> list[int]:
        """Count each segment by itself, in one call to the backend."""
        if self.cut(segments) == segments:
            return list(map(len, self.runs(segments)))
        pieces = [self.cut([segment]) for segment in segments]
        lengths = map(len, self.runs(list(chain.from_iterable(pieces))))
        return [sum(islice(lengths, len(own))) for own in pieces]

    def token_bytes(self, token: int) -> bytes | None:
        """The bytes that a token stands for, or None if this backend cannot tell."""
        return None

    def decode(self, ids: Sequence[int]) -> str:
        """The text of token ids, with special tokens spelled out."""
        return b"".join(self._spelled(ids)).decode(errors="replace")

    def _spelled(self, ids: Sequence[int]) -> list[bytes]:
        known: dict[int, bytes] = {}
        for token in set(ids):
            with suppress(LookupError, OverflowError, TypeError):
                if (spelled := self.token_bytes(token)) is None:
                    raise Unsupported("this model's plugin does not give its tokens' text")
                known[token] = spelled
            if not known.get(token):
                raise UnknownToken(token)
        return [known[token] for token in ids]

    def pieces(self, ids: Sequence[int]) -> list[str] | None:
        """Each token's text. A character that takes several tokens goes with the last."""
        spelled = {token: self.token_bytes(token) for token in set(ids)}
        if None in spelled.values():
            return None
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        return [decode(spelled[token] or b"") for token in ids]

    def may_resume(self, offset: int, before: str | None, after: str) -> bool:
        """Whether `after` is cut alike wherever it stands. Override it in a tokenizer that cuts by position.

        `after` begins at a boundary, `offset` characters into a prompt. `before` ends there, and is None
        once it has passed this test.
        """
        return True
