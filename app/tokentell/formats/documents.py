"""Content that is not a plain text part, but reads as text."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from tokentell.errors import Uncountable
from tokentell.formats.builder import unsupported
from tokentell.formats.node import Node

NOT_COUNTED = "only text, text documents and images have an exact count"
NOTHING_STORED = "this service stores no conversations; send the whole input"
STORED_FILE = "a file id names content that this service does not hold; send the content itself"

_TEXT_FILE = re.compile("data:text/[^,]*;base64,", re.IGNORECASE)
_UNREADABLE_FIELD = re.compile(
    "type|id|.*_id|encrypted_.*|signature|status|caller|cache_control|citations|media_type"
)


def file_text(file: Node) -> str:
    """Read the name and text of an OpenAI file part. Anything but a text document is `Uncountable`."""
    if file.text("file_id"):
        raise Uncountable(STORED_FILE)
    data = file.text("file_data")
    head = _TEXT_FILE.match(data)
    if not head:
        raise Uncountable(f"{NOT_COUNTED}; send a text file as a base64 data:text/... URL")
    try:
        text = base64.b64decode(data[head.end() :]).decode("utf-8-sig")
    except ValueError:
        raise Uncountable("its data is not UTF-8 text in base64") from None
    return lines(file.text("filename"), text)


def readable_text(block: Node) -> str:
    """What a person could read in a hosted tool's replayed call or result."""
    return lines(*_strings(block.fields))


def lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict) and value.get("type") == "base64":
        yield unsupported("document")
    elif isinstance(value, dict):
        for name in sorted(value):
            if name in ("input", "input_schema"):  # its keys and numbers are the model's text too
                yield json.dumps(value[name], ensure_ascii=False, sort_keys=True)
            elif not _UNREADABLE_FIELD.fullmatch(name):
                yield from _strings(value[name])
