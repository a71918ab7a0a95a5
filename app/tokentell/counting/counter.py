"""The Python API."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from tokentell.conversation import mend_unicode
from tokentell.counting.memory import BodyCounter
from tokentell.counting.tokens import count_text
from tokentell.formats import FORMATS
from tokentell.models.catalogue import Catalogue
from tokentell.settings import Settings, load_settings


class Counter:
    """Counts as the service does, with no server and no key. Threads can share one."""

    def __init__(self, settings: Settings | None = None) -> None:
        """Without `settings`, they come from the environment and the file that it names."""
        self._catalogue = Catalogue(settings or load_settings())
        self._bodies = BodyCounter(self._catalogue)

    @property
    def models(self) -> list[str]:
        return [model.id for model in self._catalogue]

    def count_text(self, model: str, text: str) -> int:
        """The text as it is: no chat formatting, and no start token."""
        return count_text(self._catalogue.find(model), mend_unicode(text))

    def count_request(
        self, body: Mapping[str, Any], format: Literal["chat", "messages", "responses"] = "chat"
    ) -> int:
        """The whole input of a Chat Completions, Messages or Responses request."""
        if format not in FORMATS:
            raise ValueError(f"format must be one of: {', '.join(FORMATS)}")
        count = self._bodies.count(format, json.dumps(dict(body)).encode(), owner="")
        if count.remember:
            count.remember()
        return count.tokens
