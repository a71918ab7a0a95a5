"""Each property, for each model of one plugin."""

import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint

from tokentell.errors import ModelUnavailable, SettingsError
from tokentell.models.catalogue import Catalogue
from tokentell.models.claims import ByClaim
from tokentell.models.discovery import GROUP, discover
from tokentell.models.served import ServedModel
from tokentell.plugin import Family
from tokentell.settings import Settings, load_settings
from tokentell.testing.properties import PROPERTIES
from tokentell.testing.trial import CheckFailed, Trial


@dataclass(frozen=True)
class Check:
    """One property of one model.

    Calling it raises `CheckFailed` if the property does not hold, or `ModelUnavailable` if the model does
    not load.
    """

    model_id: str
    name: str
    _run: Callable[[Trial], None]
    _catalogue: Catalogue

    def __call__(self) -> None:
        try:
            self._run(Trial(self._catalogue, self.model_id))
        except (CheckFailed, ModelUnavailable):
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise CheckFailed(
                f"{error!r} at {place.filename}:{place.lineno}. Mend that, or raise Uncountable to refuse "
                "what the format cannot write."
            ) from error

    def __str__(self) -> str:
        return f"{self.model_id}: {self.name}"


def checks(
    name: str, settings: Settings | None = None, entries: Iterable[EntryPoint] | None = None
) -> list[Check]:
    """Return the checks of the installed plugin whose entry point has this name.

    Files are found as the service finds them.
    """
    settings, discovery = settings or load_settings(), discover(entries)
    named = [plugin for plugin in discovery.plugins if plugin.entry.name == name]
    if not named:
        found = ", ".join(plugin.entry.name for plugin in discovery.plugins)
        raise SettingsError(f"{sys.prefix} has no entry point {name} in the group {GROUP}. Found: {found}")
    for problem in (problem for plugin in named for problem in plugin.problems):
        raise SettingsError(problem)
    enabled = {model_id: replace(table, enabled=True) for model_id, table in settings.models.items()}
    catalogue = Catalogue(replace(settings, models=enabled), discovery)
    model_ids = [model_id for plugin in named for model_id in plugin.model_ids]
    model_ids += [model.id for plugin in named for model in catalogue if _is_claimed(model, plugin.family)]
    if not model_ids:
        raise SettingsError(
            f"plugin {name} lists no model, and claims none; add one with `tokentell models add`"
        )
    return [Check(id_, title, run, catalogue) for id_ in model_ids for title, run in PROPERTIES.items()]


def _is_claimed(model: ServedModel, family: Family | None) -> bool:
    if not (family and isinstance(model.family, ByClaim)) or type(family).claims is Family.claims:
        return False
    return model.family.find(model.files(download=True)) is family
