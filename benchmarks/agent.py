"""A coding agent's conversation: tool calls with reasoning, long results, and now and then a new task."""

import json
import random

from benchmarks.corpus import SHARES, Corpus, Json


class Agent:
    def __init__(self, corpus: Corpus, seed: int, tools: int = 20, result_bytes: int = 4400) -> None:
        self._corpus, self._random, self._result_bytes = corpus, random.Random(seed), result_bytes
        self.tools = self._random.sample(corpus.tools, tools)
        self.messages: list[Json] = [
            {"role": "system", "content": self._text("prose", 2 * result_bytes)},
            {"role": "user", "content": self._text("prose", 400)},
        ]

    def grown_to(self, messages: int) -> "Agent":
        while len(self.messages) < messages:
            self.add_turn()
        return self

    def add_turn(self) -> None:
        turn: Json = {"role": "assistant", "content": self._text("prose", 150)}
        turn["reasoning_content"] = self._text("prose", 400)
        self.messages.append(turn)
        if self._random.random() < 0.1:
            self.messages.append({"role": "user", "content": self._text("prose", 300)})
            return
        turn["tool_calls"] = [self._call(index) for index in range(self._random.choice([1, 1, 1, 2]))]
        for call in turn["tool_calls"]:
            (kind,) = self._random.choices(list(SHARES), list(SHARES.values()))
            result = self._text(kind, self._result_bytes)
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def request(self) -> Json:
        return {"messages": list(self.messages), "tools": self.tools}

    def _call(self, index: int) -> Json:
        arguments = {"limit": self._random.randrange(999), "query": self._text("code", 120)}
        name = self._random.choice(self.tools)["function"]["name"]
        return {
            "id": f"call_{len(self.messages)}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)},
        }

    def _text(self, kind: str, mean_bytes: int) -> str:
        return self._corpus.take(kind, int(mean_bytes * self._random.uniform(0.2, 1.8)))
