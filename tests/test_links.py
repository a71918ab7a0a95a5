"""Linked images. Every name is resolved by the test, and every connection is to its own loopback server."""

import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from engine import running
from support import MIMO, image_bytes, image_part, need, read, result, say
from tokentell import InvalidRequest, Settings, Uncountable
from tokentell.gateway import links
from tokentell.gateway.links import Links, is_public

PICTURE = image_bytes(57, 29)
ADDRESSES = {"open.test": ["127.0.0.1"], "inner.test": ["127.0.0.2"], "both.test": ["127.0.0.1", "127.0.0.2"]}


class Pictures(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["Host"].partition(":")[0], self.path))
        kind, _, target = self.path[1:].partition("/")
        self.send_response({"to": 302, "loop": 302, "gone": 404}.get(kind, 200))
        self.send_header("Location", f"http://{target}:{self.server.server_port}/a" if target else "/loop")
        self.end_headers()
        with suppress(OSError):
            for _ in range(100 if kind == "slow" else 1):
                self.wfile.write({"text": b"words", "big": PICTURE * 999}.get(kind, PICTURE))
                time.sleep(0.02)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Pictures)) as server:
        server.seen = []
        yield server


def link(site, host, path):
    return {"type": "image_url", "image_url": {"url": f"http://{host}:{site.server_port}/{path}"}}


def inlined(*messages, resolver=lambda host, _: ADDRESSES[host]):
    """127.0.0.1 stands in for a public address."""
    return Links("127.0.0.1".__eq__, resolver).inline(read({"messages": messages})).messages


def test_a_link_is_followed_once_and_only_to_the_address_that_was_checked(site):
    answers = iter([["127.0.0.1"], ["127.0.0.1"], ["127.0.0.2"]])
    part = link(site, "first.test", "to/second.test")
    (message,) = inlined(say("user", [part, part]), resolver=lambda *_: next(answers))
    assert [image.data for image in message.images] == [PICTURE] * 2
    assert site.seen == [("first.test", "/to/second.test"), ("second.test", "/a")]


@pytest.mark.parametrize(
    ("host", "path", "named", "requests"),
    [
        ("inner.test", "a", "not a public one", 0),
        ("both.test", "a", "not a public one", 0),
        ("open.test", "to/inner.test", "not a public one", 1),
        ("open.test", "loop", "redirects more than 3 times", 4),
        ("open.test", "gone", "answered 404", 1),
        ("open.test", "text", "not a readable", 1),
        ("open.test", "big", "it is over", 1),
        ("open.test", "slow", "seconds to download", 1),
    ],
)
def test_a_link_that_cannot_be_used(site, monkeypatch, host, path, named, requests):
    monkeypatch.setattr(links, "MOST_BYTES", 500 * len(PICTURE))
    monkeypatch.setattr(links, "SECONDS", 0.3 if path == "slow" else 10)
    with pytest.raises(Uncountable, match=rf"messages\[0\]: .*{named}"):
        inlined(say("user", [link(site, host, path)]))
    assert len(site.seen) == requests
    assert inlined(result("a", [link(site, host, path)]))[0].parts == ("[unsupported content: image]",)


def test_too_many_links(site):
    with pytest.raises(Uncountable, match="at most 16 images"):
        inlined(say("user", [link(site, "open.test", n) for n in range(17)]))


def test_which_addresses_are_public():
    inner = [
        "127.0.0.1",
        "10.0.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "::",
        "fd00::1",
    ]
    inner += ["fe80::1", "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1"]
    public = ["9.9.9.9", "2620:fe::fe", "64:ff9b::909:909"]
    assert list(filter(is_public, inner + public)) == public


def test_a_generation_counts_a_link_by_its_pixels_and_sends_it_inline(gateway, site):
    need(gateway.catalogue, MIMO)
    chat = {"messages": [say("user", [link(site, "127.0.0.1", "a")])]}
    assert (gateway.post(chat=chat, model=MIMO).status_code, site.seen) == (400, [])
    gateway.start(Settings(private_image_links=True))
    assert gateway.usage(chat=chat, model=MIMO)[0] == gateway.tokens(chat, MIMO) - 1024 + 6
    assert (gateway.engine.last["messages"][0]["content"], len(site.seen)) == ([image_part(PICTURE)], 1)


def test_a_link_counts_against_the_limit_each_time_that_it_is_shown(site, monkeypatch):
    monkeypatch.setattr(links, "LINKED", links.LINKED._replace(most=2 * len(PICTURE)))
    with pytest.raises(InvalidRequest, match="as often as it is shown"):
        inlined(say("user", [link(site, "open.test", "a")] * 3))
