"""Jinja as chat templates expect it: the dialect of transformers."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.meta import find_undeclared_variables
from jinja2.parser import Parser

from tokentell.backends.content_format import loops_over_content
from tokentell.backends.sandbox import Sandbox
from tokentell.conversation import Json
from tokentell.limits import PROMPT


class _GenerationTag(Extension):
    """{% generation %} marks text for training, and changes nothing in a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class ChatTemplate:
    def __init__(self, source: str) -> None:
        environment = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
        environment.filters["tojson"] = _to_json
        template = environment.from_string(source)
        # A plain dict: copying Jinja's ChainMap would be a third of a short render.
        template.globals = {**template.globals, "raise_exception": _raise_exception, "strftime_now": _now}
        self._template, self._source = template, source

    def render(self, variables: Json) -> str:
        return _joined(self._template.generate(variables))

    @property
    def variables(self) -> set[str]:
        """The names that the template reads and does not set itself."""
        return find_undeclared_variables(self._tree)

    @cached_property
    def takes_parts(self) -> bool:
        return loops_over_content(self._tree)

    @property
    def _tree(self) -> nodes.Template:
        return self._template.environment.parse(self._source)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    encoder = _encoder(ensure_ascii, indent, separators and tuple(separators), sort_keys)
    return _joined(encoder.iterencode(value)) if indent else encoder.encode(value)  # indents multiply


def _joined(pieces: Iterator[str]) -> str:
    """Join the pieces, and raise `OverLimit` as soon as they are too long for a prompt."""
    texts, length = [], 0
    while batch := list(islice(pieces, 1_000)):
        texts.append("".join(batch))
        PROMPT.check(length := length + len(texts[-1]))
    return "".join(texts)


@lru_cache
def _encoder(ensure_ascii: bool, indent: int | None, separators: Any, sort_keys: bool) -> json.JSONEncoder:
    return json.JSONEncoder(
        ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
