"""The Python API."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from tokentell.conversation import Json, mend_unicode
from tokentell.datasets.counting import Choices, RecordCounter
from tokentell.datasets.parallel import count_all
from tokentell.datasets.records import Record, files_in, records_in
from tokentell.datasets.report import Report
from tokentell.formats import FORMATS, read_request
from tokentell.formats.inspect_request import InspectRequestSchema
from tokentell.formats.json_text import parse_json, to_json
from tokentell.formats.recognition import AUTO, recognise
from tokentell.formats.sizing import FitRequestSchema, SplitRequestSchema
from tokentell.inspecting.inspector import Inspector
from tokentell.models.by_name import AnyModel
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.render import Rendered
from tokentell.prompts.text import count_text, text_prompt
from tokentell.settings import Settings, load_settings
from tokentell.splitting import Chunk, split
from tokentell.trimming.fit import Fitted, fit

Body = Mapping[str, Any]
Format = Literal["chat", "messages", "responses", "auto"]


class Counter:
    """Counts as the service does, with no server and no key. Threads can share one.

    A model is named by its id, by its repository on the hub, or by its folder. A request is the body of a
    Chat Completions, Messages or Responses call. The examples below begin with:

    >>> counter, model = Counter(), "SmolLM2-135M-Instruct"
    >>> hello = {"model": model, "messages": [{"role": "user", "content": "Hello"}]}
    """

    def __init__(self, settings: Settings | None = None) -> None:
        """Without `settings`, they come from the environment and the file that it names."""
        self._settings = settings or load_settings()
        self._catalogue = AnyModel(self._settings)
        self._preparer = Preparer(self._catalogue, PrefixCache(self._settings.cache_seconds))

    @property
    def models(self) -> list[str]:
        """The ids of the models that plugins and the settings provide."""
        return [model.id for model in self._catalogue]

    def count_text(self, model: str, text: str) -> int:
        """Count a text as it is, with no chat formatting and no start token.

        >>> counter.count_text(model, "Hello, world")
        3
        """
        return count_text(self._catalogue.find(model), mend_unicode(text))

    def count_request(self, body: Body, format: Format = "chat") -> int:
        """Count the whole input of a request, as it is billed.

        >>> counter.count_request(hello)
        31
        """
        name, fields = _recognised(format, dict(body))
        given = self._preparer.read(name, to_json(fields), key_id="")
        return self._preparer.count_body(self._preparer.find_model(given), given, key_id="")

    def encode(self, model: str, text: str) -> list[int]:
        """Return the token ids that `count_text` counts.

        >>> counter.encode(model, "Hello, world")
        [19556, 28, 905]
        """
        served = self._catalogue.find(model)
        return served.tokenizer.token_ids(text_prompt(served, mend_unicode(text)))

    def encode_request(self, body: Body, format: Format = "chat") -> list[int]:
        """Return the token ids of a request's prompt, as the engine gets them. Images have none.

        >>> len(counter.encode_request(hello))
        31
        """
        rendered = self._rendered(body, format)
        return rendered.model.tokenizer.token_ids(rendered.segments)

    def decode(self, model: str, ids: Sequence[int]) -> str:
        """Return the text of token ids, special tokens included. Half a character becomes U+FFFD.

        >>> counter.decode(model, [19556, 28, 905])
        'Hello, world'
        """
        return self._catalogue.find(model).tokenizer.decode(list(map(int, ids)))

    def render(self, body: Body, format: Format = "chat") -> str:
        """Return a request's prompt, as the model's template lays it out. Images leave no trace.

        >>> counter.render(hello).splitlines()[-3:]
        ['<|im_start|>user', 'Hello<|im_end|>', '<|im_start|>assistant']
        """
        return self._rendered(body, format).text

    def inspect(self, body: Body, format: Format = "chat", **fields: Any) -> Json:
        """Say where a request's tokens go. The answer and `fields` are those of /v1/inspect.

        >>> [(part["type"], part["tokens"]) for part in counter.inspect(hello)["parts"]]
        [('message', 1), ('framing', 30)]
        >>> earlier = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
        >>> counter.inspect(hello, previous=earlier)["divergence"]["cause"]
        'messages_changed'
        """
        asked = parse_json(to_json({"format": format, "request": dict(body), **fields}))
        return Inspector(self._preparer).answer(InspectRequestSchema().read(asked), key_id=None)

    def fit(self, body: Body, max_tokens: int, format: Format = "chat") -> Fitted:
        """Drop a request's oldest turns until it fits, or raise `CannotFit`. `body` is left as it is.

        >>> old = [{"role": "user", "content": "Jam? " * 99}, {"role": "assistant", "content": "Yes."}]
        >>> fitted = counter.fit(hello | {"messages": old + hello["messages"]}, max_tokens=100)
        >>> fitted.request["messages"][-1], fitted.tokens <= 100, fitted.dropped.items[0]
        ({'role': 'user', 'content': 'Hello'}, True, 0)
        """
        asked = parse_json(to_json({"format": format, "request": dict(body), "max_tokens": max_tokens}))
        return fit(self._preparer, FitRequestSchema().read(asked))

    def split(self, model: str, text: str, max_tokens: int) -> list[Chunk]:
        """Split a text into chunks that each fit, at paragraphs, sentences or words where it can.

        >>> counter.split(model, "Jam is sweet. Figs dry well.", max_tokens=6)
        [Chunk(text='Jam is sweet.', tokens=4), Chunk(text=' Figs dry well.', tokens=5)]
        """
        asked = SplitRequestSchema().read({"model": model, "text": text, "max_tokens": max_tokens})
        return split(self._catalogue.find(asked.model), mend_unicode(asked.text), asked.max_tokens)

    def count_dataset(
        self,
        source: str | os.PathLike[str] | Iterable[Any],
        model: str | None = None,
        format: Format = "auto",
        *,
        finished: bool = False,
        max_tokens: int | None = None,
        jobs: int = 1,
    ) -> Json:
        """Count a file, a folder, or an iterable of lines' values. The answer is `tokentell count --json`'s.

        With `finished` no reply is opened, as in training. More `jobs` start processes, which import your
        script, so it then needs an `if __name__ == "__main__"` guard.

        >>> counter.count_dataset([hello, hello["messages"], "Hello, world"], model)["totals"][0]["tokens"]
        65
        """
        _recognised(format, {})
        if isinstance(source, str | os.PathLike):
            is_request = finished or format != AUTO
            records = records_in(files_in([os.fspath(source)]), "request" if is_request else "auto")
        else:
            records = (_record(number, value) for number, value in enumerate(source, 1))
        choices = Choices([model] if model else [], format=format, finished=finished)
        report, own = Report(self._catalogue, max_tokens), RecordCounter(self._catalogue, choices)
        for counted in count_all(records, own, self._settings, choices, jobs):
            report.add(counted)
        return report.json()

    def _rendered(self, body: Body, format: Format) -> Rendered:
        name, fields = _recognised(format, parse_json(to_json(dict(body))))
        request = read_request(name, fields, ignoring=FORMATS[name].counting_fields)
        return self._preparer.render(self._catalogue.find(request.model), request)


def _recognised(format: Format, body: Json) -> tuple[str, Json]:
    if format != AUTO and format not in FORMATS:
        raise ValueError(f"format must be one of: {', '.join(FORMATS)}, {AUTO}")
    return recognise(format, body)


def _record(number: int, value: Any) -> Record:
    try:
        return Record("-", number, to_json(value))
    except (TypeError, ValueError, RecursionError) as error:
        return Record("-", number, error=f"it is not JSON: {error}")
