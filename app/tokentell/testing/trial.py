"""One model, driven as the service drives it."""

import json

from tokentell.caching.blocks import common_start
from tokentell.conversation import Json
from tokentell.errors import Uncountable
from tokentell.formats import read_request
from tokentell.formats.json_text import parse_json
from tokentell.models.catalogue import Catalogue
from tokentell.prompts.options import ResolvedOptions
from tokentell.prompts.prepare import PreparedPrompt, prepare


class CheckFailed(AssertionError):
    """A property does not hold. The message says what is wrong, and what to change."""


class Trial:
    """Prepares sample requests on the model that is being checked."""

    def __init__(self, catalogue: Catalogue, model_id: str) -> None:
        self.catalogue, self.model = catalogue, catalogue.find(model_id)

    def body(self, request: Json) -> bytes:
        return json.dumps({"model": self.model.id, **request}).encode()

    def prepare(self, request: Json, format_name: str = "chat", **options: object) -> PreparedPrompt:
        """Prepare a request whole, with these template options laid over the model's defaults."""
        conversation = read_request(format_name, parse_json(self.body(request))).conversation()
        return prepare(self.model, conversation, ResolvedOptions(self.model.default_options | options))

    def prompt(self, request: Json, format_name: str = "chat") -> str | None:
        """Return a request's prompt, or None if it is refused. A refusal loses no text, so it is no fault."""
        try:
            return self.prepare(request, format_name).rendered.text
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
