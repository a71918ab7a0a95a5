"""Any model by its name, for the command and the Python API. The service has only the operator's."""

import os
from pathlib import Path

from tokentell.errors import UnknownModel
from tokentell.models.catalogue import Catalogue
from tokentell.models.discovery import Offer
from tokentell.models.served import ServedModel
from tokentell.plugin import Family, Model
from tokentell.settings import ModelSettings, Settings
from tokentell.settings.values import REPOSITORY


class AnyModel(Catalogue):
    """Also finds a model by its folder, or by its repository as `owner/name` or `owner/name@revision`."""

    def __init__(self, settings: Settings, *, brief: bool = False) -> None:
        super().__init__(settings, brief=brief)
        self._others: dict[str, ServedModel] = {}

    def find(self, name: str, *, closed_too: bool = False) -> ServedModel:
        if self._named(name):
            return super().find(name, closed_too=closed_too)
        return self._others.get(name) or self._others.setdefault(name, self._locate(name))

    def is_taken(self, name: str) -> bool:
        """Whether it is an id or an alias, even of a plugin's model that is switched off."""
        return bool(self._named(name)) or name.lower() in self._discovery.offers

    def offered_as(self, repository: str) -> Offer | None:
        """What a plugin offers for this repository."""
        offers = self._discovery.offers.values()
        return next((offer for offer in offers if offer.model.repository.lower() == repository.lower()), None)

    def _locate(self, name: str) -> ServedModel:
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on ~nobody)
        is_gguf = path.suffix == ".gguf" and os.path.isfile(path)  # noqa: PTH113 (and on a long name)
        if is_gguf or (name and os.path.isdir(path)):  # noqa: PTH112
            folder = path.parent if is_gguf else path
            return self._served(_added(name), ModelSettings(folder=folder.resolve()))
        repository, _, revision = name.partition("@")
        if "/" not in repository or not REPOSITORY.match(repository):
            raise UnknownModel(name)
        for model in () if revision else self:
            if model.model.repository.lower() == repository.lower():
                return model
        if offer := self.offered_as(repository):
            return self._served(offer, ModelSettings(revision=revision))
        return self._served(_added(name), ModelSettings(repository=repository, revision=revision))


def _added(name: str) -> Offer:
    return Offer(Model(name, f"local/{name}"), Family(), "")
