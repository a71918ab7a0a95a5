"""Where a model's files lie: the operator's folder wins, then the hub's cache, then the hub."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tokentell.errors import ModelUnavailable
from tokentell.plugin import Model, ModelFiles

if TYPE_CHECKING:
    from tokentell.models.hub import Repository

T = TypeVar("T")
Pin = Literal["pinned", "differs", "no pin"]


@dataclass
class FileCache:
    """What the models of one catalogue share: the models folder, and all that was loaded from files."""

    models_dir: Path | None
    brief: bool
    loaded: dict[Hashable, Any] = field(default_factory=dict)
    earlier: dict[Hashable, Any] = field(default_factory=dict)  # `loaded`, from before a reload
    locks: dict[Hashable, threading.Lock] = field(default_factory=dict)


class LocatedFiles(ModelFiles):
    """A model's files, for one attempt at loading.

    It notes the files that the family asked for, with their sha256.
    """

    def __init__(
        self, model: Model, folder: Path | None, file_cache: FileCache, *, use_hub: bool, download: bool
    ) -> None:
        self.model, self._folder, self._cache = model, folder, file_cache
        self._use_hub, self._download, self.brief = use_hub, download, file_cache.brief
        self.used: dict[str, Path] = {}
        self._digests: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        if self.model.files:
            return name in self.model.files
        return (self._folder / name).is_file() if self._folder and self.is_local else name in self.hub.names

    @property
    def is_local(self) -> bool:
        """Whether a folder, and not the hub, says which files the model has."""
        return not self._use_hub or bool(self._folder and self._folder.is_dir())

    @cached_property
    def hub(self) -> "Repository":
        from tokentell.models.hub import Repository  # slow to import, and needless with a folder

        return Repository(self.model, download=self._download)

    def glob(self, pattern: str) -> list[str]:
        if self._folder and self.is_local and not self.model.files:
            return sorted(path.name for path in self._folder.glob(pattern))
        return sorted(
            n for n in self.model.files or self.hub.names if "/" not in n and fnmatchcase(n, pattern)
        )

    def path(self, name: str) -> Path:
        if name not in self.used:
            self.used[name] = self._locate(name)
        return self.used[name]

    def is_pinned(self, name: str) -> bool:
        return self._digest(name) == self.model.files.get(name)

    def pin(self, name: str) -> Pin:
        if not self.model.files.get(name):
            return "no pin"
        return "pinned" if self.is_pinned(name) else "differs"

    def shared(self, load: Callable[..., T], *names: str, **arguments: Hashable) -> T:
        key = (load, *map(self._digest, names), *arguments.items())
        with self._cache.locks.setdefault(key, threading.Lock()):
            if key not in self._cache.loaded:
                self._cache.loaded[key] = self._cache.earlier.get(key) or load(
                    *map(self.path, names), **arguments
                )
        value: T = self._cache.loaded[key]
        return value

    def _digest(self, name: str) -> str:
        if name not in self._digests:
            with self.path(name).open("rb") as file:
                self._digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._digests[name]

    def _locate(self, name: str) -> Path:
        if self._folder and (self._folder / name).is_file():
            return self._folder / name
        if not self._use_hub:
            raise ModelUnavailable(f"{name} is not in {self._folder}; put it there")
        return self.hub.path(name)
