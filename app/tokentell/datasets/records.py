"""Reading files and folders as records: a whole file, or one line of JSON Lines."""

import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from tokentell.limits import MAX_BODY_BYTES

# What a file that is not JSON Lines is read as. With "text", no file is taken for JSON Lines.
Reading = Literal["auto", "text", "request"]

NOT_TEXT = "it is binary, or not UTF-8 text"

_SUFFIXES = (".jsonl", ".ndjson")
_REQUESTS_FIELD = re.compile(rb'"(?:role|input|custom_id|text)":')
_LIST_OF_REQUESTS = re.compile(rb'\[\s*\{\s*"(?:messages|custom_id|model)"')
_LINES_LOOKED_AT = 6


class Record(NamedTuple):
    """One thing to count, or why it cannot be read."""

    input: str
    line: int = 0  # 0 for a whole file
    data: bytes = b""
    is_text: bool = False
    may_be_a_request: bool = False  # though it is read as text
    error: str = ""


def files_in(paths: Iterable[str]) -> Iterator[str]:
    """The paths, with each folder's files in its place. Hidden ones, such as .git, are passed over."""
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            yield path
            continue
        unreadable: list[OSError] = []
        for folder, folders, names in os.walk(path, onerror=unreadable.append):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from map(str, filter(Path.is_file, files))
        yield from (error.filename for error in unreadable)  # reading them gives the cause


def records_in(files: Iterable[str], reading: Reading) -> Iterator[Record]:
    for file in files:
        try:
            with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
                yield from _records(file, stream, reading)
        except OSError as error:
            yield Record(file, error=f"it cannot be read: {error.strerror}")


def _records(file: str, stream: BinaryIO, reading: Reading) -> Iterator[Record]:
    lines = iter(partial(stream.readline, MAX_BODY_BYTES + 1), b"")
    head = list(islice(lines, _LINES_LOOKED_AT))
    is_lines = reading != "text" and _is_json_lines(file, head)
    if (is_lines or reading == "auto") and head and b"\0" in head[0][:1024]:
        yield Record(file, error=NOT_TEXT)
    elif (is_lines or reading == "request") and _LIST_OF_REQUESTS.match(_start(head)):
        yield Record(file, error="it is one JSON list, and not JSON Lines; `jq -c '.[]'` converts it")
    elif is_lines:
        yield from _lines(file, chain(head, lines))
    else:
        data = b"".join([*head, stream.read()])
        is_in_doubt = reading == "auto" and _looks_like_a_request(data)
        yield Record(file, 0, data, is_text=reading != "request", may_be_a_request=is_in_doubt)


def _is_json_lines(file: str, head: list[bytes]) -> bool:
    """It is so by its name, or if its first line is a whole request, and one of the next is too."""
    are_requests = [_looks_like_a_request(line) for line in head if _start([line])]
    return (any(are_requests[:1]) and any(are_requests[1:])) or file.lower().endswith(_SUFFIXES)


def _looks_like_a_request(data: bytes) -> bool:
    ends = _start([data])[:1] + data[-99:].rstrip()[-1:]
    return ends in (b"{}", b"[]") and bool(_REQUESTS_FIELD.search(data))


def _start(lines: list[bytes]) -> bytes:
    return b"".join(line[:99] for line in lines).removeprefix(BOM_UTF8).lstrip()


def _lines(file: str, lines: Iterator[bytes]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_BODY_BYTES:
            while not line.endswith(b"\n"):
                line = next(lines, b"\n")
            yield Record(file, number, error=f"the line is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        elif line.removeprefix(BOM_UTF8).strip():
            yield Record(file, number, line)
