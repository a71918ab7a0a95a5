#!/usr/bin/env python3
"""Check a running service against reference counts and the rules in docs/.

    check.py --url http://127.0.0.1:8000 --key KEY [--offline]

Needs only the standard library. Exits 0 when everything holds.
"""

import argparse
import base64
import copy
import http.client
import json
import ssl
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
Check = tuple[str, Any, Any]  # what was asked, what came back, what was expected

TOKENIZE, COUNT_TOKENS = "/v1/tokenize", "/v1/messages/count_tokens"
INPUT_TOKENS = "/v1/responses/input_tokens"
K3, MIMO_PRO = "Kimi-K3-3BIT-REAP", "MiMo-V2.5-Pro-W8A16"
FLASH = "DeepSeek-V4-Flash-0731-W4A16-AUTOROUND-REAP"
WITHOUT_VOCABULARY_HERE = ["Laguna-S-2.1-W4A16-AUTOROUND-REAP", "Hy3-W8A16"]
HELLO = [{"role": "user", "content": "Hello"}]


class Service:
    def __init__(self, url: str, key: str) -> None:
        self.address, self.key = urlsplit(url).netloc, key
        self.connect = http.client.HTTPSConnection if url.startswith("https:") else http.client.HTTPConnection
        self.last_headers: Any = {}

    def send(self, path: str, body: Any = None, headers: Json | None = None) -> tuple[int, Any]:
        if headers is None:
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.key}"}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection = self.connect(self.address, timeout=60)
        # A server may answer 413 before it has read the whole body.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            connection.request("GET" if data is None else "POST", path, data, headers)
        reply = connection.getresponse()
        text, self.last_headers = reply.read(), reply.headers
        connection.close()
        try:
            return reply.status, json.loads(text)
        except ValueError:
            return reply.status, text[:200]

    def count(self, path: str, model: str, request: Json) -> Any:
        status, reply = self.send(path, {"model": model, **request})
        field = "tokens" if path == TOKENIZE else "input_tokens"
        return reply[field] if status == 200 else (status, reply)


def png(width: int, height: int) -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")).decode()


def parts(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or [])


def as_block(part: Json) -> Json:
    if part["type"] != "image_url":
        return part
    return {"type": "image", "source": {"type": "url", "url": part["image_url"]["url"]}}


def as_input(part: Json, kind: str) -> Json:
    if part["type"] != "image_url":
        return {**part, "type": kind}
    return {"type": "input_image", "image_url": part["image_url"]["url"]}


def as_messages(request: Json) -> Json:
    """The same conversation in the Anthropic Messages format."""
    out: Json = {"messages": []}
    previous = None
    for message in request["messages"]:
        role, blocks = message["role"], list(map(as_block, parts(message["content"])))
        if "reasoning_content" in message:
            blocks.insert(0, {"type": "thinking", "thinking": message["reasoning_content"], "signature": ""})
        for call in message.get("tool_calls", []):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        if role == "system" and previous is None:
            out["system"] = blocks
        elif role == "tool":
            if previous != "tool":
                out["messages"].append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
            out["messages"][-1]["content"].append(result)
        else:
            out["messages"].append({"role": role, "content": blocks})
        previous = role
    out["tools"] = [
        {"input_schema": f["parameters"], "name": f["name"], "description": f["description"]}
        for f in (tool["function"] for tool in request.get("tools", []))
    ]
    return out


def as_responses(request: Json) -> Json:
    """The same conversation in the OpenAI Responses format."""
    items: list[Json] = []
    for message in request["messages"]:
        role, kind = message["role"], "output_text" if message["role"] == "assistant" else "input_text"
        if "reasoning_content" in message:
            thought = {"type": "reasoning_text", "text": message["reasoning_content"]}
            items.append({"type": "reasoning", "summary": [], "content": [thought]})
        if role == "tool":
            items.append(
                {
                    "type": "function_call_output",
                    "call_id": message["tool_call_id"],
                    "output": message["content"],
                }
            )
        elif message["content"]:
            items.append(
                {"role": role, "content": [as_input(part, kind) for part in parts(message["content"])]}
            )
        items += [
            {"type": "function_call", "call_id": c["id"], **c["function"]}
            for c in message.get("tool_calls", [])
        ]
    return {
        "input": items,
        "tools": [{"type": "function", **tool["function"]} for tool in request.get("tools", [])],
    }


def respelled(request: Json) -> Json:
    """The same Chat Completions conversation as a less tidy client writes it."""

    def reverse(pairs: list[tuple[str, Any]]) -> Json:
        return dict(reversed(pairs))

    out = copy.deepcopy(request)
    for message in out["messages"]:
        message["role"] = message["role"].replace("system", "developer")
        message["content"] = parts(message["content"]) or ""
        for call in message.get("tool_calls", []):
            arguments = json.loads(call["function"]["arguments"], object_pairs_hook=reverse)
            call["function"]["arguments"] = json.dumps(arguments, indent=3)
    for tool in out.get("tools", []):
        tool["function"] = {"strict": False, **reverse(list(tool["function"].items()))}
    out["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "user", "content": ""},
    ]
    return {**out, "stream": True, "temperature": 0.2, "tool_choice": "auto", "prompt_cache_key": "a"}


def with_part(request: Json, part: Json) -> Json:
    out = copy.deepcopy(request)
    message = next(m for m in out["messages"] if m["role"] == "user")
    message["content"] = [*parts(message["content"]), part]
    return out


def counts(service: Service, cases: Json) -> Iterator[Check]:
    for case in cases["texts"]:
        for model, tokens in case["tokens"].items():
            yield (
                f"{model} text {case['text'][:30]!r}",
                service.count(TOKENIZE, model, {"text": case["text"]}),
                tokens,
            )
    inline = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png(1024, 768)}"}}
    linked = {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/never-fetched.png"}}
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(57, 29)}}
    ignored = {
        "thinking": {"type": "disabled"},
        "tool_choice": {"type": "any"},
        "max_tokens": 9,
        "stream": True,
    }
    for case in cases["conversations"]:
        chat, messages = case["request"], as_messages(case["request"])
        spellings = [
            ("as written", TOKENIZE, chat, 0),
            ("respelled", TOKENIZE, respelled(chat), 0),
            ("with an inline image", TOKENIZE, with_part(chat, inline), 1036),
            ("with a linked image", TOKENIZE, with_part(chat, linked), 1024),
            ("as Messages", COUNT_TOKENS, messages, 0),
            ("as Responses", INPUT_TOKENS, as_responses(chat), 0),
            (
                "as Messages with an image and options",
                COUNT_TOKENS,
                {**with_part(messages, block), **ignored},
                6,
            ),
        ]
        for model, tokens in case["tokens"].items():
            for name, path, request, extra in spellings:
                yield f"{model} {case['name']} {name}", service.count(path, model, request), tokens + extra


def reading(service: Service, model: str) -> Iterator[Check]:
    """Pairs of requests that docs/conversations.md makes equal, and parts that it refuses."""

    def say(role: str, content: Any) -> Json:
        return {"role": role, "content": content}

    def called(arguments: str, result: Any = "ok") -> Json:
        call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": arguments}}
        return {
            "messages": [
                *HELLO,
                {**say("assistant", None), "tool_calls": [call]},
                {**say("tool", result), "tool_call_id": "c1"},
            ]
        }

    tool = {"name": "f", "description": "Finds", "input_schema": {"type": "object", "properties": {}}}
    pairs = [
        (
            "leading system",
            TOKENIZE,
            {"messages": [say("system", "One"), say("developer", "two"), *HELLO]},
            {"messages": [say("system", "One\n\ntwo"), *HELLO]},
        ),
        ("empty arguments", TOKENIZE, called(""), called("{}")),
        ("cut-off arguments", TOKENIZE, called('{"a": '), called(json.dumps({"arguments": '{"a": '}))),
        ("result in parts", TOKENIZE, called("{}", parts("One") + parts("two")), called("{}", "One\ntwo")),
        ("no messages", TOKENIZE, {"messages": []}, {"messages": [say("user", "")]}),
        (
            "attribution line",
            COUNT_TOKENS,
            {"system": "x-anthropic-billing-header: a=1;\nBe brief.", "messages": HELLO},
            {"system": "Be brief.", "messages": HELLO},
        ),
        (
            "deferred tool",
            COUNT_TOKENS,
            {"tools": [tool, {**tool, "name": "g", "defer_loading": True}], "messages": HELLO},
            {"tools": [tool], "messages": HELLO},
        ),
    ]
    for name, path, one, other in pairs:
        expected = service.count(path, model, other)
        yield (
            f"{model} {name}",
            service.count(path, model, one),
            expected if isinstance(expected, int) else "a count",
        )
    audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    broken = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    for part in audio, broken:
        yield (
            f"{model} refuses {part}",
            service.send(TOKENIZE, {"model": model, "messages": [say("user", [part])]})[0],
            400,
        )


def contract(service: Service, models: list[str], offline: bool) -> Iterator[Check]:
    def error(message: str, kind: str = "invalid_request_error") -> Json:
        return {"error": {"type": kind, "message": message}}

    def anthropic(body: Json) -> Json:
        return {"type": "error", **body}

    send, json_type = service.send, {"Content-Type": "application/json"}
    text = {"model": FLASH.upper(), "text": "Hello, world"}
    three = (200, {"model": FLASH, "tokens": 3})
    yield "any letter case", send(TOKENIZE, text), three
    yield "text wins over messages", send(TOKENIZE, {**text, "messages": HELLO}), three
    yield "empty text wins too", service.count(TOKENIZE, FLASH, {"text": "", "messages": HELLO}), 0
    yield "x-api-key", send(TOKENIZE, text, {**json_type, "x-api-key": service.key}), three
    yield "neither", send(TOKENIZE, {"model": FLASH}), (400, error("send `text` or `messages`"))
    yield "text at the limit", send(TOKENIZE, {**text, "text": "å " * 1_333_333 + "a"})[0], 200
    yield (
        "text over the limit",
        send(TOKENIZE, {**text, "text": "å " * 1_333_333 + "aa"}),
        (413, error("text too long")),
    )
    yield "not JSON", send(TOKENIZE, b'{"model": ')[0], 400
    yield "nested too deep", send(TOKENIZE, b"[" * 5000 + b"]" * 5000)[0], 400
    yield (
        "chunked body over 32 MiB",
        send(TOKENIZE, iter([json.dumps(text).encode(), *[b" " * (1 << 20)] * 33]))[0],
        413,
    )
    yield "K3 reads special tokens as text", service.count(TOKENIZE, K3, {"text": "<|end_of_msg|>"}), 7
    yield (
        "Kimi cuts long text",
        service.count(TOKENIZE, K3, {"text": "xy z " + "marmalade " * 41_000}),
        123004,
    )
    unknown = "{} is available for the hosted open models; unknown model: {}".format
    other = {"model": "Other-3", "messages": HELLO}
    yield "unknown model", send(TOKENIZE, other), (400, error(unknown("tokenize", "Other-3")))
    yield (
        "unknown model, Messages",
        send(COUNT_TOKENS, other),
        (400, anthropic(error(unknown("count_tokens", "Other-3")))),
    )
    yield (
        "no model, Messages",
        send(COUNT_TOKENS, {"messages": HELLO}),
        (400, anthropic(error(unknown("count_tokens", "")))),
    )

    good = {"model": FLASH, "messages": HELLO}
    for path, missing in (TOKENIZE, {"text": "a"}), (COUNT_TOKENS, {"model": FLASH}):
        yield (
            f"{path} no key",
            send(path, good, json_type),
            (401, error("Missing authentication", "authentication_error")),
        )
        wrong = {**json_type, "Authorization": "Bearer wrong"}
        yield (
            f"{path} wrong key",
            send(path, good, wrong),
            (401, error("Invalid API key", "authentication_error")),
        )
        plain = {"Content-Type": "text/plain", "x-api-key": service.key}
        yield (
            f"{path} not JSON",
            send(path, good, plain),
            (415, error("Expected request with `Content-Type: application/json`")),
        )
        status, reply = send(path, {**good, "padding": "x" * (32 << 20)})
        yield f"{path} body over 32 MiB", (status, list(reply)), (413, ["error"])
        for name, body in ("missing field", missing), ("wrong type", {**good, "messages": 7}):
            status, reply = send(path, body)
            prefix = "Failed to deserialize the JSON body into the target type: "
            yield f"{path} {name}", (status, list(reply), prefix in str(reply)), (422, ["error"], True)

    status, reply = send("/v1/models")
    yield "/v1/models envelope", {"object", "data", "has_more", "first_id", "last_id"} <= set(reply), True
    yield "/v1/models needs a key", send("/v1/models", None, {})[0], 401
    yield "one model", send(f"/v1/models/{FLASH.lower()}")[0], 200
    listed = {model["id"]: model["endpoints"] for model in reply["data"]} if status == 200 else {}
    for model in models + WITHOUT_VOCABULARY_HERE:
        yield f"/v1/models lists {model}", {TOKENIZE, COUNT_TOKENS} <= set(listed.get(model, [])), True
    unavailable = error("token counting is temporarily unavailable for this model", "api_error")
    for model in [*WITHOUT_VOCABULARY_HERE, MIMO_PRO] if offline else []:
        for path, expected in (TOKENIZE, unavailable), (COUNT_TOKENS, anthropic(unavailable)):
            yield f"{model} {path} with a file missing", send(path, {**good, "model": model}), (503, expected)
            yield f"{model} {path} Retry-After", "Retry-After" in service.last_headers, True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True)
    parser.add_argument("--key", required=True)
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("cases.json"))
    parser.add_argument("--offline", action="store_true", help="expect 503 for Laguna, Hy3 and MiMo Pro")
    options = parser.parse_args()
    service, cases = Service(options.url, options.key), json.loads(options.cases.read_bytes())
    checks = [*contract(service, list(cases["texts"][0]["tokens"]), options.offline), *counts(service, cases)]
    for model in cases["conversations"][0]["tokens"]:
        checks += reading(service, model)
    failed = [check for check in checks if check[1] != check[2]]
    for name, got, expected in failed[:40]:
        print(f"{name}: got {str(got)[:200]}, expected {expected}")
    print(f"{len(checks) - len(failed)} of {len(checks)} hold")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
