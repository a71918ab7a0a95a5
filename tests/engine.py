"""A scripted inference engine on loopback."""

import json
import select
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = b"data: [DONE]\n\n"
HANG, DIE = "wait until the service hangs up", "drop the connection"


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": None}]}


def call_delta(index, arguments, name=None):
    head = {"id": f"id{index}", "type": "function"} if name else {}
    return delta(tool_calls=[{"index": index, **head, "function": {"name": name, "arguments": arguments}}])


def finish(reason="stop", **fields):
    return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason, **fields}]}


def usage(prompt=1000, cached=1000, output=5, **fields):
    details = None if cached is None else {"cached_tokens": cached}
    figures = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details}
    return {"choices": [], "usage": figures | fields}


def answer(*chunks, reason="stop", **figures):
    """By default the engine says that it reused everything."""
    return [
        delta(role="assistant"),
        *(chunks or [delta(content="Seven.")]),
        finish(reason),
        usage(**figures),
        DONE,
    ]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path.startswith("/props"):
            self._whole(200, {"total_slots": self.server.total_slots})
            return
        window = {"max_model_len": self.server.max_model_len, "meta": {"n_ctx": self.server.n_ctx}}
        self._whole(self.server.status, {"data": [{"id": "any", "owned_by": self.server.owned_by, **window}]})

    def do_POST(self):
        """A script is a list of chunks, bytes, pauses in seconds, HANG and DIE; or a status and a body."""
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if len(raw) < int(self.headers["Content-Length"]):  # its sender was killed
            return None
        self.server.requests.append(raw)
        self.server.headers = self.server.own.headers = self.headers
        script = self.server.script(json.loads(raw)) if callable(self.server.script) else self.server.script
        if isinstance(script, tuple):
            return self._whole(*script)
        self.close_connection, started = True, False
        with suppress(OSError):
            for step in script:
                if step == DIE:
                    return None
                if step == HANG or isinstance(step, float):
                    (poller := select.poll()).register(self.connection, select.POLLIN)
                    if poller.poll(1000 * (60 if step == HANG else step)):
                        return self.server.hung_up.set()
                    continue
                if not started:
                    started = self._head(
                        200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
                    )
                data = step if isinstance(step, bytes) else b"data: %s\n\n" % json.dumps(step).encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")
        return None

    def _whole(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._head(status, {"Content-Type": "application/json", "Content-Length": len(data)})
        self.wfile.write(data)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        return True

    def log_message(self, *_):
        pass


class Engine(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.own = threading.local()  # has the headers of the request that a script is answering
        self.reset()

    def reset(self):
        self.n_ctx, self.owned_by, self.total_slots, self.status = None, "vllm", 1, 200
        self.script, self.requests, self.max_model_len, self.hung_up = answer(), [], None, threading.Event()

    @property
    def last(self):
        return json.loads(self.requests[-1])


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
