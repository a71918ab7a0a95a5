"""Finding the installed families. One that is broken takes no other down."""

from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple

from tokentell.plugin import Family, Model

GROUP = "tokentell.families"


class Offer(NamedTuple):
    """A model that a plugin provides, with its family."""

    model: Model
    family: Family
    plugin: str


class Plugin(NamedTuple):
    """An entry point, with the models that it gave and what went wrong in loading it."""

    entry: EntryPoint
    model_ids: list[str]
    problems: list[str]
    family: Family | None = None  # if it loaded


class Discovery(NamedTuple):
    """What the installed plugins provide."""

    offers: dict[str, Offer]  # by id in lower case
    plugins: list[Plugin]

    @property
    def claimants(self) -> list[Family]:
        """The families in the order in which they may claim a model. A third party's go first."""
        ordered = sorted(self.plugins, key=lambda plugin: not _bundled_first(plugin.entry)[0])
        return [plugin.family for plugin in ordered if plugin.family]


def discover(entries: Iterable[EntryPoint] | None = None) -> Discovery:
    found = Discovery({}, [])
    for entry in sorted(entry_points(group=GROUP) if entries is None else entries, key=_bundled_first):
        try:
            family = _family(entry)
        except (Exception, SystemExit) as error:
            problem = f"plugin {_label(entry)} failed to load and is skipped: {error!r}"
            found.plugins.append(Plugin(entry, [], [problem]))
            continue
        found.plugins.append(plugin := Plugin(entry, [], [], family))
        for offer in (Offer(model, family, entry.name) for model in family.models):
            first = found.offers.setdefault(offer.model.id.lower(), offer)
            if first is offer:
                plugin.model_ids.append(offer.model.id)
            else:
                plugin.problems.append(
                    f"model {offer.model.id} of plugin {_label(entry)} is skipped: "
                    f"plugin {first.plugin} already has that id"
                )
    return found


def _family(entry: EntryPoint) -> Family:
    family = entry.load()()
    if not isinstance(family, Family):
        raise TypeError("the entry point must name a subclass of tokentell.plugin.Family")
    models = family.models if isinstance(family.models, Iterable) else [None]
    has_use = models or type(family).claims is not Family.claims
    if not (has_use and all(isinstance(model, Model) and isinstance(model.id, str) for model in models)):
        raise TypeError("`models` must be a tuple of tokentell.plugin.Model values, as in (Model(...),)")
    return family


def _bundled_first(entry: EntryPoint) -> tuple[bool, str]:
    return not entry.module.startswith("tokentell_families."), entry.name


def _label(entry: EntryPoint) -> str:
    return f"{entry.name} ({entry.value})"
