"""Reading files and folders as records: a whole file, or one line of JSON Lines."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from tokentell.limits import MAX_BODY_BYTES

# What a file that is not JSON Lines is read as. With "text", no file is taken for JSON Lines.
Reading = Literal["auto", "text", "request"]

_SUFFIXES = (".jsonl", ".ndjson")
_CONVERSATION_LINE = re.compile(rb'(?:\xef\xbb\xbf)?[{\[].*"(?:role|input|custom_id)":.*[}\]]\s*')


class Record(NamedTuple):
    """One thing to count, or why it cannot be read."""

    input: str
    line: int = 0  # 0 for a whole file
    data: bytes = b""
    is_text: bool = False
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
    """A file is JSON Lines by its name, or if each of its first two lines is a conversation."""
    lines = iter(partial(stream.readline, MAX_BODY_BYTES + 1), b"")
    head = list(islice(lines, 2))
    is_named = file.lower().endswith(_SUFFIXES)
    is_lines = reading != "text" and (is_named or (len(head) == 2 and all(map(_is_conversation, head))))
    if (is_lines or reading == "auto") and any(b"\0" in line[:1024] for line in head[:1]):
        yield Record(file, error="it is binary, or not UTF-8 text; convert it")
    elif is_lines:
        yield from _lines(file, chain(head, lines))
    else:
        yield Record(file, 0, b"".join([*head, stream.read()]), is_text=reading != "request")


def _is_conversation(line: bytes) -> bool:
    return line.rstrip().endswith((b"}", b"]")) and bool(_CONVERSATION_LINE.fullmatch(line))


def _lines(file: str, lines: Iterator[bytes]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_BODY_BYTES:
            while not line.endswith(b"\n"):
                line = next(lines, b"\n")
            yield Record(file, number, error=f"the line is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        elif not line.isspace():
            yield Record(file, number, line)
