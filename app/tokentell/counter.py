"""The Python API."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

import msgspec

from tokentell.conversation import Json, mend_unicode
from tokentell.formats import FORMATS
from tokentell.formats.json_text import levels
from tokentell.models.by_name import AnyModel
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.text import count_text
from tokentell.settings import Settings, load_settings

_EXACT = {dict, list, str, int, bool, type(None)}


class Counter:
    """Counts as the service does, with no server and no key. Threads can share one.

    A model is named by its id, by its repository on the hub, or by its folder.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        """Without `settings`, they come from the environment and the file that it names."""
        settings = settings or load_settings()
        self._catalogue = AnyModel(settings)
        self._preparer = Preparer(self._catalogue, PrefixCache(settings.cache_seconds))

    @property
    def models(self) -> list[str]:
        """The ids of the models that plugins and the settings provide."""
        return [model.id for model in self._catalogue]

    def count_text(self, model: str, text: str) -> int:
        """Count a text as it is, with no chat formatting and no start token."""
        return count_text(self._catalogue.find(model), mend_unicode(text))

    def count_request(
        self, body: Mapping[str, Any], format: Literal["chat", "messages", "responses"] = "chat"
    ) -> int:
        """Count the whole input of a Chat Completions, Messages or Responses request, as it is billed."""
        if format not in FORMATS:
            raise ValueError(f"format must be one of: {', '.join(FORMATS)}")
        given = self._preparer.read(format, _to_json(dict(body)), key_id="")
        return self._preparer.count_body(self._preparer.find_model(given), given, key_id="")


def _to_json(body: Json) -> bytes:
    """Write a body with msgspec, which is far faster, unless it would turn NaN to null or bytes to base64."""
    with suppress(TypeError, ValueError, RecursionError):
        data = msgspec.json.encode(body)
        values = chain.from_iterable(levels(body))
        if all(type(value) in _EXACT or (type(value) is float and math.isfinite(value)) for value in values):
            return data
    return json.dumps(body).encode()
