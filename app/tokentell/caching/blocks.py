"""A prompt as a chain of hashes, one for each whole block of tokens."""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tokentell.models.served import ServedModel


class BlockChain(NamedTuple):
    """Each hash covers the seed and all blocks up to its own, so one match is a match of the whole start."""

    block_tokens: int
    hasher: "hashlib._Hash"
    hashes: tuple[bytes, ...] = ()
    filled: int = 0  # tokens of the next block that the hasher already has

    @classmethod
    def empty(cls, model: ServedModel, key_id: str) -> "BlockChain":
        """The seed is part of the stored format: another one would lose every block that is on record."""
        seed = msgspec.json.encode((key_id, model.id, model.default_options, None), order="sorted")
        return cls(model.settings.cache_block_tokens, hashlib.sha256(seed))

    def extended(self, positions: memoryview) -> "BlockChain":
        hasher, hashes, done, size = self.hasher.copy(), [], 0, self.block_tokens
        for end in range(size - self.filled, len(positions) + 1, size):
            hasher.update(positions[done:end])
            hashes.append(hasher.digest()[:16])
            done = end
        hasher.update(positions[done:])
        return BlockChain(size, hasher, (*self.hashes, *hashes), (self.filled + len(positions)) % size)


def common_start(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of the longest start that two sequences of one type share."""
    ends = range(1, min(len(first), len(second)) + 1)
    return bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
