"""One model, driven as the service drives it."""

import json

from tokentell.conversation import Conversation, Json
from tokentell.counting.marks import common_start
from tokentell.counting.tokens import joined, render
from tokentell.errors import Uncountable
from tokentell.formats import FORMATS
from tokentell.formats.json_text import parse_json
from tokentell.models.catalogue import Catalogue


class CheckFailed(AssertionError):
    """The message says what is wrong, and what to change."""


class Trial:
    def __init__(self, catalogue: Catalogue, model_id: str) -> None:
        self.catalogue, self.model = catalogue, catalogue.find(model_id)

    def body(self, request: Json) -> bytes:
        return json.dumps({"model": self.model.id, **request}).encode()

    def read(self, request: Json, format_name: str = "chat") -> Conversation:
        draft = FORMATS[format_name].read(parse_json(self.body(request))).draft
        assert draft
        return draft.conversation()

    def prompt(self, request: Json, format_name: str = "chat") -> str | None:
        """None for a refusal, which loses nothing."""
        try:
            return joined(render(self.model, self.read(request, format_name)))
        except Uncountable:
            return None


def require(condition: object, fault: str) -> None:
    if not condition:
        raise CheckFailed(fault)


def require_same(first: str | None, second: str | None, fault: str, remedy: str) -> None:
    if first != second:
        start = max(common_start(first or "", second or "") - 20, 0)
        one, other = (
            "a refusal" if text is None else repr(text[start : start + 70]) for text in (first, second)
        )
        raise CheckFailed(f"{fault}: {one} against {other}. {remedy}")
