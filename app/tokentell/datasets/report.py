"""What is said of a whole data set: each file's sum, each model's totals, and the records that failed."""

from collections import Counter

from tokentell.conversation import Json
from tokentell.datasets.counting import Count, Counted
from tokentell.datasets.totals import MOST_NAMED, Totals
from tokentell.engines.info import EngineInfo
from tokentell.models.catalogue import Catalogue


class Report:
    def __init__(self, catalogue: Catalogue, window: int | None = None) -> None:
        """`window` replaces each model's own."""
        self._catalogue, self._window = catalogue, window
        self._files = Counter[tuple[str, str]]()
        self._totals: dict[str, Totals] = {}
        self._errors: dict[tuple[str, int, str], None] = {}
        self.left_out: dict[str, dict[str, None]] = {}  # by model
        self.failed = self.answered = self.maybe_requests = 0

    def add(self, counted: Counted) -> None:
        self.failed += counted.has_failed
        self.maybe_requests += counted.may_be_a_request
        self.answered += any(count.is_answered for count in counted.counts)
        for count in counted.counts:
            if count.tokens is None:
                self._add_error(count)
                continue
            self._files[count.input, count.model] += count.tokens
            self._totals_of(count.model).add(count.tokens, input=count.input, line=count.line or None)
            if count.left_out:
                self.left_out.setdefault(count.model, {}).update(dict.fromkeys(count.left_out))

    def json(self) -> Json:
        return {
            "totals": [
                own.json() | {"left_out": [*self.left_out.get(m, ())]} for m, own in self._totals.items()
            ],
            "inputs": [{"tokens": n, "model": m, "input": file} for (file, m), n in self._files.items()],
            "failed": self.failed,
            "errors": [
                {"input": i or None, "line": n or None, "error": error} for i, n, error in self._errors
            ],
        }

    def _add_error(self, count: Count) -> None:
        """A model that is unavailable is named once, and not with every record."""
        if count.is_unavailable:
            self._errors["", 0, count.error] = None
        elif len(self._errors) < MOST_NAMED:
            self._errors[count.input, count.line, count.error] = None

    def _totals_of(self, model_id: str) -> Totals:
        if model_id not in self._totals:
            model = self._catalogue.find(model_id)
            self._totals[model_id] = Totals(model, self._window or EngineInfo().context_window(model))
        return self._totals[model_id]
