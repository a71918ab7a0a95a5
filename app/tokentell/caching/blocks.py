"""A prompt as a chain of hashes, one for each whole block of tokens."""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tokentell.models.served import ServedModel


class BlockChain(NamedTuple):
    """Each hash covers the seed and all blocks up to its own, so one match is a match of the whole start."""

    block_bytes: int
    hasher: "hashlib._Hash"
    hashes: tuple[bytes, ...] = ()
    rest: bytes = b""  # the tokens that fill no block yet

    @classmethod
    def empty(cls, model: ServedModel, key_id: str) -> "BlockChain":
        """The seed is part of the stored format: another one would lose every block that is on record."""
        seed = msgspec.json.encode((key_id, model.id, model.default_options, None), order="sorted")
        return cls(model.settings.cache_block_tokens * array("Q").itemsize, hashlib.sha256(seed))

    def extended(self, positions: "array[int]") -> "BlockChain":
        data, size = memoryview(self.rest + positions.tobytes()), self.block_bytes
        hasher, hashes = self.hasher.copy(), []
        for end in range(size, len(data) + 1, size):
            hasher.update(data[end - size : end])
            hashes.append(hasher.digest()[:16])
        return BlockChain(size, hasher, (*self.hashes, *hashes), bytes(data[len(hashes) * size :]))


def common_start(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of the longest start that two sequences of one type share."""
    ends = range(1, min(len(first), len(second)) + 1)
    return bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
