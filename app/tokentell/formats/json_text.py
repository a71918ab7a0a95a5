"""JSON text to values that are safe to lay out: whole Unicode, finite numbers, bounded depth."""

import gc
import json
import math
import re
from typing import Any

import msgspec

from tokentell.conversation import mend_unicode
from tokentell.errors import MalformedJson

MAX_DEPTH = 128

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_BRACKET = re.compile(_STRING + rb"|([\[{])|([\]}])")
_STRING_OR_NUMBER = re.compile(_STRING + rb"|(NaN|Infinity|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")


def parse_json(data: bytes) -> Any:
    try:
        value = _decode(data)
    except RecursionError:
        raise _too_deep(data) from None
    if _nests_too_deep(value):
        raise _too_deep(data)
    return value


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # The slower standard parser takes lone surrogates and byte order marks, and gives positions.
        try:
            text = json.dumps(json.loads(data), ensure_ascii=False, allow_nan=False)
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise MalformedJson(f"the body is not JSON: {error}") from None
        except ValueError:
            raise _not_finite(data) from None
        return json.loads(mend_unicode(text))


def _nests_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*level)  # every child of the lists and dicts among them, at C's speed
        if not level:
            return False
    return any(isinstance(item, dict | list) for item in level)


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
