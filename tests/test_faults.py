"""An engine that is down, slow or wrong."""

import socket

import pytest

from engine import DIE, DONE, HANG, answer, call_delta, delta, finish
from gateway import PATHS, events
from tokentell import Settings

VLLM = "This model's maximum context length is 64 tokens. However, your request has 84 input tokens."
LLAMA = {
    "code": 400,
    "type": "exceed_context_size_error",
    "message": "too big",
    "n_prompt_tokens": 85,
    "n_ctx": 64,
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("format_name", PATHS)
@pytest.mark.parametrize(
    ("script", "status", "named"),
    [
        ((500, b"<html>private detail</html>"), 502, "(500)"),
        ((503, {"error": "loading"}), 503, "(503)"),
        ((401, {"error": {"message": "private detail"}}), 502, "(401)"),
        ((400, {"error": {"message": "top_p is over 1"}}), 400, "top_p is over 1"),
        ((429, {"message": "busy"}), 429, "busy"),
        ((400, {"error": {"message": VLLM}}), 400, "prompt is too long: 84 tokens > 64 maximum"),
        ([{"error": LLAMA}], 400, "prompt is too long: 85 tokens > 64 maximum"),
        ((200, b"garbage"), 502, "not a Chat Completions stream"),
        ([b"data: garbage\n\n"], 502, "not a Chat Completions stream"),
        ([DONE], 502, "broke off"),
        ([DIE], 502, "broke off"),
    ],
    ids=range(11),
)
def test_a_fault_before_the_reply_is_a_status(gateway, format_name, stream, script, status, named):
    gateway.engine.script = script
    response = gateway.post(format_name, stream=stream)
    assert (response.status_code, "type" in response.json) == (status, format_name == "messages")
    assert named in response.json["error"]["message"]
    assert "private" not in response.text
    assert [(row.outcome, row.cost_nanodollars) for row in gateway.rows()] == [("failed", 0)]


def test_an_engine_that_is_down(gateway):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        gateway.set(engine_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        response = gateway.post(stream=True)
    assert (response.status_code, "Retry-After" in response.headers) == (503, True)


def test_an_engine_that_stays_silent(gateway):
    gateway.set(engine_timeout=0.1)
    gateway.engine.script = [HANG]
    assert gateway.post(stream=True).status_code == 504


@pytest.mark.parametrize("format_name", PATHS)
@pytest.mark.parametrize(
    "ending",
    [
        [DIE],
        [],
        [DONE],
        [b"data: {\n\n"],
        [{"error": {"message": "out of memory"}}, DONE],
        [finish("abort"), DONE],
        [call_delta(0, "{}"), finish(), DONE],
    ],
    ids=range(7),
)
def test_a_fault_in_mid_stream_is_never_a_clean_end(gateway, format_name, ending):
    gateway.engine.script = [delta(content="Sev"), *ending]
    response = gateway.post(format_name, stream=True)
    assert (response.status_code, "Sev" in response.text) == (200, True)
    assert any(event.get("error") for event in events(response))
    assert not any(end in response.text for end in ("[DONE]", "message_stop", "response.completed"))
    assert gateway.post(format_name).status_code == 502
    assert [(row.outcome, row.cost_nanodollars) for row in gateway.rows()] == [("failed", 0)] * 2


@pytest.mark.parametrize(
    ("format_name", "heartbeat"),
    [("chat", ": keep-alive"), ("messages", "event: ping"), ("responses", "event: response.in_progress")],
)
def test_heartbeats_fill_a_silence(gateway, format_name, heartbeat):
    gateway.start(Settings(heartbeat_seconds=0.02))
    gateway.engine.script = [0.5, *answer()]
    assert gateway.post(format_name, stream=True).text.partition("Seven.")[0].count(heartbeat) >= 2
