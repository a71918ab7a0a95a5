"""The models that are served: what the plugins offer, as the operator's settings change it."""

import difflib
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tokentell.errors import ModelNotAllowed, SettingsError, UnknownModel
from tokentell.heap import return_free_memory
from tokentell.models.claims import ByClaim
from tokentell.models.discovery import Discovery, Offer, discover
from tokentell.models.files import FileCache
from tokentell.models.served import ServedModel
from tokentell.models.status import load_status
from tokentell.plugin import Family, Model
from tokentell.settings import ModelSettings, Settings
from tokentell.tenant import allowed_models

log = logging.getLogger(__name__)

_LOADING_AT_ONCE = 2  # more would wait for the two heaps that a worker keeps


class Catalogue:
    """The served models, found by id or alias in any letter case."""

    def __init__(
        self, settings: Settings, discovery: Discovery | None = None, *, brief: bool = False
    ) -> None:
        self._discovery = offers, plugins = discovery or discover()
        self.problems = [problem for plugin in plugins for problem in plugin.problems]
        self.with_closed: list[ServedModel] = []
        self._by_name: dict[str, ServedModel] = {}
        self._file_cache = FileCache(settings.models_dir, brief)
        for offer, model_settings in _configured(offers, settings):
            if model_settings.enabled:
                self.with_closed.append(served := self._served(offer, model_settings))
                self._by_name[served.id.lower()] = served
        for served in self.with_closed:
            for alias in served.settings.aliases:
                if (owner := self._by_name.setdefault(alias.lower(), served)) is not served:
                    raise SettingsError(f'models."{served.id}".aliases: "{alias}" already names {owner.id}')

    def __iter__(self) -> Iterator[ServedModel]:
        """The models that can be counted."""
        return (model for model in self.with_closed if not model.is_closed)

    def find(self, name: str, *, closed_too: bool = False) -> ServedModel:
        model = self._named(name)
        if model is None or (model.is_closed and not closed_too):
            raise UnknownModel(name)
        if not _is_allowed(model):
            allowed = ", ".join(own.id for own in self.allowed()) or "none of the models that are served"
            raise ModelNotAllowed(f"this key may not use {model.id}; it may use {allowed}")
        return model

    def allowed(self) -> list[ServedModel]:
        """The models that the caller's key may use, closed ones too."""
        return list(filter(_is_allowed, self.with_closed))

    def published(self, name: str) -> str:
        """Return the id that a name stands for, or else the name itself.

        The usage log also has models that are no longer served.
        """
        model = self._named(name)
        return model.id if model else name

    def suggestion(self, name: str) -> str:
        """A sentence that names the served model whose id or alias is nearest to an unknown name."""
        ids = {known: model.id for known, model in self._by_name.items() if _is_allowed(model)}
        return _suggestion(name, ids, cutoff=0)

    def preload(self, earlier: "Catalogue | None" = None) -> None:
        """Load the models that are on this machine, two at a time: compiling releases the GIL.

        What an `earlier` catalogue has loaded from the same files is shared with it.
        """
        self._file_cache.earlier = earlier._file_cache.loaded if earlier else {}
        for problem in self.problems:
            log.warning("%s", problem)
        # A family's further models come last. They share the first one's files, and would wait for them.
        further = {model.id for served in self for model in served.family.models[1:]}
        with ThreadPoolExecutor(_LOADING_AT_ONCE) as pool:
            list(pool.map(ServedModel.preload, sorted(self, key=lambda model: model.id in further)))
        self._file_cache.earlier = {}
        return_free_memory()

    def check_loaded_as(self, earlier: "Catalogue") -> None:
        """Refuse to replace a catalogue in which a model of this one is loaded, unless it is here too."""
        for model in self:
            if (old := earlier._by_name.get(model.id.lower())) and old.loaded_parts > model.loaded_parts:
                cause = load_status(model, download=False).problem
                raise SettingsError(f"{model.id} works now, and would not: {cause}")

    def _served(self, offer: Offer, table: ModelSettings) -> ServedModel:
        is_added = not (offer.plugin or table.closed)
        family = ByClaim(self._discovery.claimants, table.engine_type or "vllm") if is_added else offer.family
        return ServedModel(_overridden(offer.model, table), family, table, self._file_cache)

    def _named(self, name: str) -> ServedModel | None:
        """Claude Code's `[1m]` after an id only tells that client to assume a long window."""
        return self._by_name.get(name := name.lower()) or self._by_name.get(name.removesuffix("[1m]"))


def _is_allowed(model: ServedModel) -> bool:
    allowed = allowed_models.get()
    return allowed is None or model.id.lower() in map(str.lower, allowed)


def _configured(offers: dict[str, Offer], settings: Settings) -> Iterator[tuple[Offer, ModelSettings]]:
    tables: dict[str, tuple[str, ModelSettings]] = {}
    for model_id, table in settings.models.items():
        if tables.setdefault(model_id.lower(), (model_id, table))[1] is not table:
            raise SettingsError(f'models."{model_id}": given twice; ids match in any letter case')
    for key, offer in offers.items():
        model_id, table = tables.pop(key, ("", ModelSettings()))
        if table.like or table.closed:
            setting = "like" if table.like else "closed"
            raise SettingsError(f'models."{model_id}".{setting}: only for a new model, and this id is taken')
        yield offer, table
    for model_id, table in tables.values():
        yield _new_offer(model_id, table, offers), table


def _new_offer(model_id: str, table: ModelSettings, offers: dict[str, Offer]) -> Offer:
    ids = {name: offer.model.id for name, offer in offers.items()}
    if table.closed:
        return Offer(Model(model_id, f"local/{model_id}", vision=True), Family(), "")
    if table.like:
        if table.like.lower() not in offers:
            raise SettingsError(f'models."{model_id}".like: no such model.{_suggestion(table.like, ids)}')
        original = offers[table.like.lower()]
        return original._replace(model=replace(original.model, id=model_id))
    if not (table.repository or table.folder):
        raise SettingsError(
            f'models."{model_id}": no such model.{_suggestion(model_id, ids)} '
            "A new one needs `repository`, `folder` or `like`; "
            "one with an engine and no tokenizer, `closed = true`."
        )
    return Offer(Model(model_id, f"local/{model_id}"), Family(), "")


def _overridden(model: Model, table: ModelSettings) -> Model:
    if table.repository and table.repository != model.repository:
        model = replace(model, repository=table.repository, revision="main")  # the pin was another's
    return replace(
        model,
        revision=table.revision or model.revision,
        vision=model.vision if table.vision is None else table.vision,
    )


def _suggestion(name: str, ids: dict[str, str], cutoff: float = 0.4) -> str:
    close = difflib.get_close_matches(name[:100].lower(), ids, 1, cutoff)
    return f" Did you mean {ids[close[0]]}?" if close else ""
