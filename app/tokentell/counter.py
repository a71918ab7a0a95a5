"""The Python API."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from tokentell.conversation import mend_unicode
from tokentell.formats import FORMATS
from tokentell.formats.body import Body
from tokentell.models.catalogue import Catalogue
from tokentell.prompts.incremental import PrefixCache
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.text import count_text
from tokentell.settings import Settings, load_settings


class Counter:
    """Counts as the service does, with no server and no key. Threads can share one."""

    def __init__(self, settings: Settings | None = None) -> None:
        """Without `settings`, they come from the environment and the file that it names."""
        settings = settings or load_settings()
        self._catalogue = Catalogue(settings)
        self._preparer = Preparer(self._catalogue, PrefixCache(settings.cache_seconds))

    @property
    def models(self) -> list[str]:
        """The ids of the models that can be counted."""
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
        given = Body(format, json.dumps(dict(body)).encode())
        return self._preparer.count_body(self._preparer.find_model(given), given, key_id="")
