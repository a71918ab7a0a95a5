"""What the service adds to a streamed reply, beside what LiteLLM's proxy adds."""

import json
import re
import socket
import statistics
import time

from benchmarks import servers
from benchmarks.agent import Agent
from benchmarks.client import Call, call, timed
from benchmarks.corpus import Corpus, Json
from benchmarks.scripted_engine import PACED
from benchmarks.workloads import MESSAGES, Figures
from peers import Subject

PATH = "/v1/chat/completions"
CHUNKS = 400
STREAMS = 200


def generation(subject: Subject, corpus: Corpus) -> Figures:
    corpus.rewind()
    with servers.scripted_engine() as engine:
        url = f"http://127.0.0.1:{engine.port}/v1"
        with servers.gateway([subject.id], url, servers.HOME) as ours:
            with servers.litellm_proxy(subject.id, url) as litellm:
                yield from _added_time(subject, corpus, [engine.port, ours.port, litellm.port])
            yield from _many_streams(subject, corpus, ours.port)


def _added_time(subject: Subject, corpus: Corpus, ports: list[int]) -> Figures:
    agent = Agent(corpus, 0).grown_to(MESSAGES - 25)
    sizes = {
        "small": [{"messages": [{"role": "user", "content": corpus.take("prose", 100)}]} for _ in range(25)],
        "120k": [agent.grown_to(len(agent.messages) + 1).request() for _ in range(25)],
    }
    for size, requests in sizes.items():
        # The first token of a short reply: a burst from the engine would compete for the same cores.
        for index, (name, chunks) in enumerate([("before the first token", 1), ("for each chunk", CHUNKS)]):
            calls = ([call(port, PATH, _body(subject, r, chunks)) for port in ports] for r in requests)
            rounds = [[_stream(request, chunks) for request in row] for row in calls][4:]
            direct, ours, theirs = (
                statistics.median(row[side][index] for row in rounds) for side in range(3)
            )
            yield f"{size}, added {name}, ms", (ours - direct) * 1000
            yield f"{size}, added {name}, share of LiteLLM's (0.33)", (ours - direct) / (theirs - direct)


def _many_streams(subject: Subject, corpus: Corpus, port: int) -> Figures:
    def small_count() -> float:
        texts = [corpus.take("prose", 100) for _ in range(200)]
        seconds = []
        for text in texts:
            time.sleep(0.005)
            seconds.append(timed(call(port, "/v1/tokenize", {"model": subject.id, "text": text}))[0])
        return statistics.median(seconds)

    idle = small_count()
    request = {"messages": [{"role": "user", "content": "Count."}], "temperature": PACED}
    connections = [_send(call(port, PATH, _body(subject, request, 200))) for _ in range(STREAMS)]
    for connection in connections:
        connection.recv(1, socket.MSG_PEEK)  # it has begun; its chunks wait in the socket's buffer
    yield f"a small count beside {STREAMS} streams, times its idle median (5)", small_count() / idle
    expected = "".join(f" w{n}" for n in range(200))
    texts = (_text(_read_to_the_end(connection)) for connection in connections)
    yield "streams that lost anything (0)", sum(text != expected for text in texts)


def _body(subject: Subject, request: Json, chunks: int) -> Json:
    return {"model": subject.id, "stream": True, "max_tokens": chunks, **request}


def _send(request: Call) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", request.port), timeout=120)
    connection.sendall(request.wire)
    return connection


def _stream(request: Call, chunks: int) -> tuple[float, float]:
    """Seconds to the first token, and for each chunk after it."""
    time.sleep(0.1)  # the last server finishes what it does after a reply
    start = time.perf_counter()
    connection = _send(request)
    head = _read_until(connection, b" w0", b"")
    first = time.perf_counter()
    whole = _read_to_the_end(connection, head)
    each = (time.perf_counter() - first) / chunks
    if len(_text(whole).split()) != chunks:
        raise RuntimeError("a stream lost a chunk")
    return first - start, each


def _read_to_the_end(connection: socket.socket, head: bytes = b"") -> bytes:
    with connection:
        return _read_until(connection, b"[DONE]", head)


def _read_until(connection: socket.socket, mark: bytes, head: bytes) -> bytes:
    data, searched = bytearray(head), 0
    while data.find(mark, max(searched - len(mark), 0)) < 0:
        searched = len(data)
        if not (piece := connection.recv(1 << 16)) or b'"error"' in piece:
            raise RuntimeError(f"a stream broke: {bytes(data + piece)[-300:]!r}")
        data += piece
    return bytes(data)


def _text(stream: bytes) -> str:
    chunks = map(json.loads, re.findall(rb"data: (\{.*\})\n", stream))
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])
