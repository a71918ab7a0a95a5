"""Each request's id, and its part in the metrics. As WSGI middleware it costs less than Flask's hooks."""

import secrets
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import request

from tokentell.metrics import Metrics
from tokentell.web.logs import request_id


def observed(application: WSGIApplication, metrics: Metrics | None) -> WSGIApplication:
    def call(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        began, own_id = time.perf_counter(), f"req_{secrets.token_hex(12)}"
        request_id.set(own_id)  # it stays while this thread writes the reply

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            if metrics:
                metrics.answered(str(request.url_rule or "other"), status[:3], time.perf_counter() - began)
            # OpenAI's SDK reads one, and Anthropic's the other.
            ids = (("X-Request-Id", own_id), ("Request-Id", own_id))
            return start_response(status, [*headers, *ids], *exc_info)

        return application(environ, start)

    return call
