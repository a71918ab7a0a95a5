"""JSON text to values that are safe to lay out: whole Unicode, finite numbers, bounded depth and number."""

import gc
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from typing import Any

import msgspec

from tokentell.conversation import mend_unicode
from tokentell.errors import MalformedJson
from tokentell.limits import VALUES

MAX_DEPTH = 128

_EXACT = {dict, list, str, int, bool, type(None)}
_MANY_OBJECTS = 2_000_000  # bytes
_SAFE_TO_PARSE = 5_000_000  # bytes; whatever they hold takes under 400 MiB
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_BRACKET = re.compile(_STRING + rb"|([\[{])|([\]}])")
_STRING_OR_NUMBER = re.compile(_STRING + rb"|(NaN|Infinity|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'",[{'))


def parse_json(data: bytes) -> Any:
    try:
        return _parse(data)
    except RecursionError:
        raise _too_deep(data) from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise MalformedJson(f"the body is not JSON: {error}") from None
    except ValueError:
        raise _not_finite(data) from None


def to_json(value: Any) -> bytes:
    """Write a value with msgspec, which is fast, unless it would turn NaN to null or bytes to base64."""
    with suppress(TypeError, ValueError, RecursionError):
        data = msgspec.json.encode(value)
        values = chain.from_iterable(levels(value))
        if all(type(own) in _EXACT or (type(own) is float and math.isfinite(own)) for own in values):
            return data
    return json.dumps(value).encode()


def json_or_none(text: str) -> Any:
    """Parse a text that need not be JSON, or return None. No time goes into saying why it is not."""
    try:
        return _parse(text.encode())
    except (ValueError, RecursionError):
        return None


def _parse(data: bytes) -> Any:
    if len(data) > _SAFE_TO_PARSE:
        VALUES.check(_fewest_values(data))
    with _collector_paused() if len(data) > _MANY_OBJECTS else nullcontext():
        VALUES.check(count_values(value := _decode(data)))
    return value


@contextmanager
def _collector_paused() -> Iterator[None]:
    """No other thread runs during a parse, and collections would be two thirds of a large one."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def count_values(value: Any) -> int:
    return sum(map(len, levels(value)))


def levels(value: Any) -> Iterator[list[Any]]:
    """Yield the values at each depth, from the top. Raises `RecursionError` past `MAX_DEPTH`."""
    level = [value]
    for _ in range(MAX_DEPTH):
        yield level
        level = gc.get_referents(*level)  # every child of the lists and dicts among them, at C's speed
        if not level:
            return
    if any(isinstance(item, dict | list) for item in level):
        raise RecursionError
    yield level


def most_values(data: bytes) -> int:
    """A bound on a text's values after the first, each of which follows a comma or an opening bracket."""
    return sum(map(data.count, b",[{"))


def surely_few_values(data: bytes) -> bool:
    """Whether the text is certain to be within the limit on values, without parsing it."""
    return len(data) < 2 * VALUES.most or most_values(data) < VALUES.most


def _fewest_values(data: bytes) -> int:
    """Return a lower bound on the number of values, without building any of them.

    It is within half of the truth, or 0 for a text that is surely within the limit.
    """
    if surely_few_values(data):
        return 0
    if (encoding := json.detect_encoding(data)) != "utf-8":
        data = data.decode(encoding, "replace").encode()
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    if (by_strings := structure.count(b'"') // 4) > VALUES.most:  # a key and its value have four quotes
        return by_strings
    outside = bytearray()
    for piece in structure.split(b'"')[::2]:
        outside += piece
    commas = outside.count(b",")
    return max(commas, len(outside) - commas)


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # The slower standard parser takes lone surrogates and byte order marks, and gives positions.
        return json.loads(mend_unicode(json.dumps(json.loads(data), ensure_ascii=False, allow_nan=False)))


def _too_deep(data: bytes) -> MalformedJson:
    depth = position = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        depth += bool(token[1]) - bool(token[2])
        if depth > MAX_DEPTH:
            position = token.start()
            break
    return MalformedJson(f"the body nests deeper than {MAX_DEPTH} levels, at byte {position}")


def _not_finite(data: bytes) -> MalformedJson:
    numbers = (token for token in _STRING_OR_NUMBER.finditer(data) if token[1])
    position = next((number.start() for number in numbers if not math.isfinite(float(number[1]))), 0)
    return MalformedJson(f"the body has a number that is not finite or is out of range, at byte {position}")
