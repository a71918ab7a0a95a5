"""An engine that takes no time of its own. A request's cap is the number of chunks."""

import sys
from collections import deque

from benchmarks.corpus import Json
from engine import Engine, answer, delta

PACED = 0.05  # as a temperature, it asks for that pause between chunks


def script(body: Json) -> list[object]:
    chunks = [delta(content=f" w{n}") for n in range(body["max_tokens"])]
    if body.get("temperature") == PACED:
        return list(answer(*(step for chunk in chunks for step in (chunk, PACED))))
    return list(answer(*chunks))


if __name__ == "__main__":
    engine = Engine(int(sys.argv[1]))
    engine.script, engine.requests = script, deque(maxlen=1)
    engine.serve_forever()
