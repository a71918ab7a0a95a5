"""What a family says of each model, and how it reaches that model's files."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tokentell.conversation import Json

T = TypeVar("T")


@dataclass(frozen=True)
class Model:
    """One model of a family: its id, where its files are, and what it accepts."""

    id: str
    repository: str  # on the Hugging Face hub
    revision: str = "main"
    # The files needed, each with its sha256 where that is known. Empty: what the repository has.
    files: Mapping[str, str | None] = field(default_factory=dict)
    context_window: int | None = None
    vision: bool = False
    # The template options, each with its values, the default first. None: the template decides.
    options: Mapping[str, Sequence[object] | None] | None = None

    @property
    def default_options(self) -> Json:
        return {name: values[0] for name, values in (self.options or {}).items() if values}


class ModelFiles(ABC):
    """One model's files, from a folder or the hub. A file is fetched when it is first asked for."""

    model: Model  # whose files they are
    brief = False  # the process ends after a few counts, so a quick start matters more than speed

    @abstractmethod
    def __contains__(self, name: str) -> bool: ...

    @abstractmethod
    def glob(self, pattern: str) -> list[str]:
        """The sorted names of the files at the top that match a shell pattern. None of them is fetched."""

    @abstractmethod
    def path(self, name: str) -> Path:
        """Return the file's local path. Raises `ModelUnavailable` when the file cannot be had."""

    @abstractmethod
    def is_pinned(self, name: str) -> bool:
        """Whether the file has the sha256 that the family gave for it."""

    @abstractmethod
    def shared(self, load: Callable[..., T], *names: str, **arguments: Hashable) -> T:
        """Return `load(*paths, **arguments)`, made once for all models whose files have the same bytes."""

    def text(self, name: str) -> str:
        return self.path(name).read_text("utf-8-sig")

    def json(self, name: str) -> Json:
        value: Json = json.loads(self.text(name))
        return value

    @property
    def config(self) -> Json:
        """Its config.json, or {} if it has none."""
        return self.json("config.json") if "config.json" in self else {}
