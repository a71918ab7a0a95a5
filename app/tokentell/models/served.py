"""One model as the operator configured it, with its tokenizer and renderer."""

import logging
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from tokentell import heap
from tokentell.conversation import Conversation, Json, Message
from tokentell.errors import ModelUnavailable, NotDownloaded, SettingsError, TextOnly, Uncountable
from tokentell.models.boundary import TurnBoundary, turn_boundary
from tokentell.models.files import FileCache, LocatedFiles
from tokentell.models.lazy import Lazy
from tokentell.options import Thinking
from tokentell.plugin import Family, Model, ModelFiles, Renderer, Segment, TemplateRenderer, Tokenizer
from tokentell.settings import ModelSettings

T = TypeVar("T")

log = logging.getLogger(__name__)

_GREETING = Conversation((Message("user", ("Hello",)),))


class ServedModel:
    def __init__(self, model: Model, family: Family, settings: ModelSettings, file_cache: FileCache) -> None:
        self.id, self.model, self.settings = model.id, model, settings
        self.is_closed = settings.closed
        self.family, self._file_cache = family, file_cache
        folder = settings.folder or (file_cache.models_dir and Path(file_cache.models_dir, model.repository))
        self._folder = Path(folder) if folder else None
        self._tokenizer = Lazy(partial(self._load_on_demand, family.tokenizer))
        self._renderer = Lazy(partial(self._load_on_demand, self._checked_renderer))
        self._boundary: list[TurnBoundary | None] = []  # empty until it is asked for
        self._check_option_values()

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer.get()

    @property
    def renderer(self) -> Renderer:
        return self._renderer.get()

    @property
    def engine_model(self) -> str:
        return self.settings.engine_model or self.id

    @property
    def is_loaded(self) -> bool:
        return self._tokenizer.value is not None

    @property
    def loaded_parts(self) -> int:
        """How many of its tokenizer and its renderer are loaded."""
        return self.is_loaded + (self._renderer.value is not None)

    @property
    def left_out(self) -> list[str] | None:
        """Which of "tools" and "calls" its format has no place for, or None until that is loaded."""
        return self._renderer.value.quirks.left_out if self._renderer.value else None

    @property
    def has_prices(self) -> bool:
        return None not in (self.settings.input_price, self.settings.output_price)

    @property
    def turn_boundary(self) -> TurnBoundary | None:
        """Where its prompts can be cut between turns, if they can."""
        # Not a cached_property: on Python 3.11 its one lock would hold every model up behind a download.
        if not self._boundary:
            greeting = self.renderer.render(self.renderer.adapt(_GREETING), self.default_options)
            self._boundary = [turn_boundary(self.tokenizer, self.renderer.quirks.turn_start, greeting)]
        return self._boundary[0]

    @property
    def default_options(self) -> Json:
        """The operator's template options, and the maker's for the rest."""
        return self.model.default_options | self.settings.options

    def thinking_options(self, thinking: Thinking | None) -> Json:
        """The template options that a caller's thinking switch sets on this model."""
        switched, known = self.family.options(thinking) if thinking else {}, self.model.options
        return {name: value for name, value in switched.items() if known is None or name in known}

    def has_option(self, name: str) -> bool:
        """Whether the model has this template option.

        The family's list decides, or with no list, what the template is known to read.
        """
        return name in (
            (self.renderer.option_names or ()) if self.model.options is None else self.model.options
        )

    def option_fault(self, name: str, value: object) -> str | None:
        """Say what is wrong with giving the option this value, or return None."""
        known = self.model.options
        names = self.renderer.option_names if known is None else known
        if names is not None and name not in names:
            return f"no such option. Its options: {', '.join(sorted(names) if known is None else known)}"
        if (allowed := known and known[name]) and not any(
            value == v and type(value) is type(v) for v in allowed
        ):
            spelled = (f'"{v}"' if isinstance(v, str) else str(v).lower() for v in allowed)
            return f"must be one of {', '.join(spelled)}"
        return None

    def files(self, *, download: bool) -> LocatedFiles:
        use_hub = self.settings.folder is None
        return LocatedFiles(self.model, self._folder, self._file_cache, use_hub=use_hub, download=download)

    def load_tokenizer(self, files: LocatedFiles) -> None:
        self._tokenizer.value = self._load(self.family.tokenizer, files)

    def load_renderer(self, files: LocatedFiles) -> None:
        self._renderer.value = self._load(self._checked_renderer, files)

    def preload(self) -> None:
        """Load what is already on this machine. The rest waits for its first request."""
        files = self.files(download=False)
        try:
            with suppress(NotDownloaded):
                self.load_tokenizer(files)
                self.load_renderer(files)
        except ModelUnavailable as error:
            log.warning("%s is unavailable: %s", self.id, error)

    def _load_on_demand(self, load: Callable[[ModelFiles], T]) -> T:
        try:
            with heap.loading():
                return self._load(load, self.files(download=True))
        except TextOnly as error:
            raise TextOnly(f"{self.id} counts only text: {error}") from None
        except (ModelUnavailable, SettingsError) as error:
            message = f"{self.id} is unavailable: {error}"
            log.warning("%s", message)
            raise ModelUnavailable(message) from error

    def _load(self, load: Callable[[ModelFiles], T], files: LocatedFiles) -> T:
        earlier = set(files.used)
        try:
            loaded = load(files)
        except (ModelUnavailable, SettingsError):
            raise
        except Exception as error:  # a damaged file, or a fault in a plugin
            frame = traceback.extract_tb(error.__traceback__)[-1]
            suspects = ", ".join(map(str, files.used.values())) or f"{frame.filename}:{frame.lineno}"
            raise ModelUnavailable(f"it does not load ({error!r}). Check or replace: {suspects}") from error
        for name in files.used.keys() - earlier:
            if files.pin(name) == "differs":
                log.warning("%s counts with %s, which is not the pinned file", self.id, files.used[name])
        return loaded

    def _checked_renderer(self, files: ModelFiles) -> Renderer:
        renderer, options = self.family.renderer(files), self.settings.options
        if options and (known := renderer.option_names) is not None:
            for name in options.keys() - known:
                raise SettingsError(f"{self._setting(name)}: the chat template has no such option")
        try:
            prompt = renderer.render(renderer.adapt(_GREETING), self.default_options)
        except Uncountable as error:
            if options:
                raise SettingsError(f"{self._setting(', '.join(options))}: {error}") from error
            raise
        if not (isinstance(prompt, Sequence) and all(isinstance(part, Segment) for part in prompt)):
            raise ModelUnavailable(
                "its plugin's `render` must return a list of Segment, as in [Segment(text)]"
            )
        if isinstance(renderer, TemplateRenderer) and (forced := renderer.forced_format):
            log.warning(
                "%s loses its text in vLLM without --chat-template-content-format %s", self.id, forced
            )
        return renderer

    def _check_option_values(self) -> None:
        for name, value in self.settings.options.items() if self.model.options is not None else ():
            if fault := self.option_fault(name, value):
                raise SettingsError(f"{self._setting(name)}: {fault}")

    def _setting(self, option: str) -> str:
        return f'models."{self.id}".options.{option}'
