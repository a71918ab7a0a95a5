"""A request's items, grouped into the turns that can be dropped, and what is kept at each cut.

A turn is a message, together with the results of its calls. A cut drops the turns before it, except those
that always stay. A cut inside a tool loop also spares the user's message that began the loop, so that the
model knows what the calls are for. With `|` for the cut, and the kept turns in capitals:

    SYSTEM  user answer  USER call+result | CALL+RESULT ANSWER  USER
"""

import json
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from tokentell.conversation import Message
from tokentell.formats import item_index
from tokentell.formats.request import Request
from tokentell.models.served import ServedModel
from tokentell.prompts.images import image_tokens_in
from tokentell.prompts.text import count_texts

_REMINDER = re.compile(r"\s*<system-reminder>(?:(?!</system-reminder>).)*+</system-reminder>\s*", re.DOTALL)
_FRAMING = 4  # tokens that a template is likely to add to a message


class Turns:
    """The turns of one request. A cut is the number of the first turn that it leaves.

    The last cut is one past the last turn. It spares nothing, and leaves only what always stays.
    """

    def __init__(self, model: ServedModel, request: Request, items: int, longest_task: int) -> None:
        """A user's message of more than `longest_task` tokens is not spared for its loop."""
        assert request.builder
        messages = request.conversation().messages
        messages = messages[messages[0].role == "system" :]
        starts = _starts(messages)
        turns = [messages[start:end] for start, end in pairwise([*starts, len(messages)])]
        self._edges = [*(item_index(turn[0].path) for turn in turns), items]
        self.is_users = [_begins_a_task(messages, start) for start in starts]
        self.weights = _weights(model, turns)

        latest_user = list(accumulate((n if is_user else 0 for n, is_user in enumerate(self.is_users)), max))
        self._tasks = [
            task if self.is_users[task] and self.weights[task] <= longest_task else n
            for n, task in enumerate(latest_user)
        ]
        loaded = {item_index(path) for path in request.builder.first_mentions}
        loading = [n for n in range(len(turns)) if not loaded.isdisjoint(self._items(n))]
        self._always = _always_kept(turns) | set(loading)
        self._staying = self._always | {self._tasks[n] for n in loading}
        # Whether a cut leaves an answer without the user's message that led to it.
        self.is_orphaning = [
            task < cut == self._tasks[cut] and task not in self._staying and turns[cut][0].role != "user"
            for cut, task in enumerate(latest_user)
        ]

    def __len__(self) -> int:
        return len(self.weights)

    def dropped(self, cut: int) -> list[int]:
        """The indices of the items that a cut drops."""
        kept = self._always if cut == len(self) else self._staying | {self._tasks[cut]}
        return [index for n in range(cut) if n not in kept for index in self._items(n)]

    def dropped_weights(self) -> list[int]:
        """For each cut, the weight of the turns that it drops."""
        weights = [0 if n in self._staying else weight for n, weight in enumerate(self.weights)]
        before = list(accumulate(weights, initial=0))
        sparing = (before[cut] - (weights[task] if task < cut else 0) for cut, task in enumerate(self._tasks))
        return [*sparing, sum(self.weights) - sum(self.weights[n] for n in self._always)]

    def _items(self, turn: int) -> range:
        return range(*self._edges[turn : turn + 2])


def _starts(messages: Sequence[Message]) -> list[int]:
    """The messages that begin a turn: each begins an item, and no later result answers an earlier call."""
    starts: list[int] = []
    callers: dict[str, int] = {}
    for number, message in enumerate(messages):
        if starts and message.role == "tool":
            while starts[-1] > callers.get(message.call_id, number):
                starts.pop()
        elif not starts or item_index(message.path) > item_index(messages[number - 1].path):
            starts.append(number)
        callers.update((call.id, number) for call in message.calls)
    return starts


def _always_kept(turns: Sequence[Sequence[Message]]) -> set[int]:
    """The turns with system text, the one with the newest user message, and the last."""
    systems = [n for n, turn in enumerate(turns) if any(message.role == "system" for message in turn)]
    users = [n for n, turn in enumerate(turns) if any(map(_is_users_own, turn))]
    return {*systems, *users[-1:], len(turns) - 1}


def _begins_a_task(messages: Sequence[Message], number: int) -> bool:
    """A user's message straight after a result, such as a screenshot, only goes on with the loop."""
    return _is_users_own(messages[number]) and not (number and messages[number - 1].role == "tool")


def _is_users_own(message: Message) -> bool:
    """Agents also send their reminders as user messages."""
    return message.role == "user" and not (message.texts and all(map(_REMINDER.fullmatch, message.texts)))


def _weights(model: ServedModel, turns: Sequence[Sequence[Message]]) -> list[int]:
    """About how many tokens each turn has. Unlike its share of the prompt, no later turn can change that."""
    texts = count_texts(model, ["".join(map(_written, turn)) for turn in turns])
    others = (image_tokens_in(turn) + _FRAMING * len(turn) for turn in turns)
    return list(map(sum, zip(texts, others, strict=True)))


def _written(message: Message) -> str:
    calls = (call.name + json.dumps(call.arguments, ensure_ascii=False) for call in message.calls)
    return "".join([message.reasoning, *message.texts, *calls])
