"""No key's requests can hurt another's. benchmarks/load.py has the times and the memory."""

import gzip
import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from engine import HANG, answer, delta
from fleet import fleet_of
from gateway import PATHS
from processes import wait_for
from support import DEEPSEEK, HELLO, say
from tokentell import admission
from tokentell.accounts.usage import Selection
from tokentell.admission import Budget
from tokentell.errors import Overloaded, RateLimited

LARGE = {"messages": [say("user", "Keep it tidy. " * 2000)]}


def fill(budget, key_id):
    taken = 0
    with pytest.raises((RateLimited, Overloaded)):
        while True:
            budget.take(key_id, 1)
            taken += 1
    return taken


def test_a_key_may_not_have_more_than_is_left_for_the_others():
    budget = Budget(12, "jars")
    assert [fill(budget, key_id) for key_id in "abcde"] == [6, 3, 2, 1, 0]
    with pytest.raises(RateLimited, match="share of jars"):
        budget.take("a", 1)
    with pytest.raises(Overloaded, match="short of jars"):
        budget.take("e", 1)


def test_keys_that_wait_take_turns():
    budget, order = Budget(10, "jars"), []

    def use(key_id):
        budget.take(key_id, 9, 60, 60)
        order.append(key_id)
        budget.give_back(key_id, 9)

    budget.take("a", 9)
    with ThreadPoolExecutor(5) as pool:
        for number, key_id in enumerate("aaabb", 1):
            pool.submit(use, key_id)
            wait_for(lambda number=number: len(budget._waiting) == number)
        budget.give_back("a", 9)
    assert "".join(order) == "babaa"


def test_small_claims_do_not_keep_a_large_one_out():
    budget = Budget(10, "jars")
    budget.take("a", 3)
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(budget.take, "b", 8, 60, 60)
        wait_for(lambda: budget._waiting)
        with pytest.raises(RateLimited):
            budget.take("a", 1)
        budget.give_back("a", 1)
        large.result()


@pytest.mark.parametrize("size", [20_000, 900_000])
def test_requests_that_wait_for_something_slow_leave_the_processor_to_others(monkeypatch, size):
    monkeypatch.setattr(admission, "OWN_WAIT", 0)
    monkeypatch.setattr(admission, "OTHERS_WAIT", 0)
    shared = admission.Admission()
    with ExitStack() as stack:
        for key_id in "aaabcd":
            ticket = shared.admit(key_id, is_generation=True)
            ticket.grow(size)
            stack.enter_context(ticket.waiting())
        assert fill(shared.large_lane, "e") == admission.LARGE_LANE // 2
        shared.large_lane.capacity = 100  # for them all to go on


@pytest.fixture
def budgets(gateway, monkeypatch):
    monkeypatch.setattr(admission, "OWN_WAIT", 0)
    monkeypatch.setattr(admission, "OTHERS_WAIT", 0)
    return gateway.client.application.extensions["service"].admission


@pytest.mark.parametrize("name", ["bodies", "work"])
@pytest.mark.parametrize(("holder", "status"), [("secret", 429), ("other", 503)])
def test_with_no_memory_left_only_large_bodies_are_refused(gateway, accounts, budgets, name, holder, status):
    budget = getattr(budgets, name)
    budget.take(accounts.checker.identify(holder).key_id, budget.capacity)
    for path in "/v1/tokenize", PATHS["chat"]:
        refused = gateway.post(chat=LARGE, path=path)
        assert refused.status_code == status
        assert refused.headers["Retry-After"] == "5"
        assert gateway.post(path=path).status_code == 200


def test_a_small_body_is_charged_for_what_it_brings_in(gateway, budgets):
    stored = gateway.post("responses", LARGE).json["id"]
    budgets.work.take("another", budgets.work.capacity)
    assert gateway.post("responses", previous_response_id=stored).status_code == 503
    packed = gzip.compress(json.dumps({"model": DEEPSEEK, **LARGE}).encode())
    options = {"content_type": "application/json", "headers": {"Content-Encoding": "gzip"}}
    assert gateway.client.post("/v1/tokenize", data=packed, **options).status_code == 503
    budgets.bodies.take("another", budgets.bodies.capacity)
    small = gzip.compress(json.dumps({"model": DEEPSEEK, "text": "Hi"}).encode())
    assert gateway.client.post("/v1/tokenize", data=small, **options).status_code == 200


def used(budgets):
    return {name: budget._used for name, budget in vars(budgets).items() if budget._used}


def test_everything_is_given_back(gateway, budgets):
    for format_name in PATHS:
        for fields in {}, {"stream": True}, {"model": "none"}, {"n": 2}:
            gateway.post(format_name, LARGE, **fields)
    assert gateway.inspect(LARGE, include=["ids"]).json["ids"]
    gateway.engine.script = (500, {})
    gateway.post(chat=LARGE, stream=True)
    assert used(budgets) == {}


def test_an_open_stream_keeps_only_its_thread(gateway, budgets):
    gateway.engine.script = [delta(content="a"), 0.3, delta(content="b"), HANG]
    with gateway.client.post(PATHS["chat"], json={"model": DEEPSEEK, "stream": True, **LARGE}) as stream:
        for piece in stream.response:
            if b'"b"' in piece:
                break
        assert used(budgets) == {"generations": 1}
    assert used(budgets) == {}


@contextmanager
def sent(fleet, key, close=False, **fields):
    """A connection on which a generation has been asked for, and nothing is read."""
    body = json.dumps({"model": DEEPSEEK, "messages": HELLO, "stream": True, **fields})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nx-api-key: {key}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}" + "\r\nConnection: close" * close
    with socket.create_connection(address(fleet), timeout=60) as caller:
        caller.sendall(f"{head}\r\n\r\n{body}".encode())
        yield caller


def address(fleet):
    return "127.0.0.1", int(fleet.instances[0].url.rpartition(":")[2])


def test_one_keys_streams_leave_threads_for_everyone(tmp_path, deepseek_dir, engine):
    engine.script = lambda body: [delta(content="a"), HANG] if body["max_tokens"] == 7 else answer()
    with fleet_of(1, tmp_path, deepseek_dir, engine, workers=1) as fleet, ExitStack() as stack:
        key = fleet.accounts.keys.create("", requests_per_minute=10**6)
        callers = [stack.enter_context(sent(fleet, key, close=True, max_tokens=7)) for _ in range(300)]
        assert Counter(caller.recv(12)[9:] for caller in callers) == {b"200": 256, b"429": 44}
        with sent(fleet, key, padding=" " * 30_000_000) as caller:  # it reads only once it has sent it all
            assert caller.recv(12).endswith(b"429")
        assert fleet.http.get(f"{fleet.instances[0].url}/readyz").status_code == 200
        assert fleet.post(key, path="/v1/tokenize").status_code == 200
        assert fleet.post("from-the-environment").status_code == 200


def test_a_caller_that_stops_reading_is_dropped(tmp_path, deepseek_dir, engine):
    engine.script = [*[delta(content="jar " * 50_000)] * 100, HANG]
    with (
        fleet_of(1, tmp_path, deepseek_dir, engine, settings="caller_timeout = 0.3") as fleet,
        sent(fleet, "from-the-environment"),
        socket.create_connection(address(fleet), timeout=60) as halting,
    ):
        halting.sendall(b"POST /v1/tokenize HTTP/1.1\r\n")
        assert halting.recv(1) == b""
        wait_for(lambda: [row["outcome"] for row in fleet.accounts.usage.rows(Selection())] == ["hung_up"])
        assert "Traceback" not in fleet.instances[0].log.read_text()


def test_after_sigterm_the_port_refuses_while_streams_go_on(tmp_path, deepseek_dir, engine):
    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(address(fleet)) != 0

    engine.script = [delta(content="a"), HANG]
    with fleet_of(1, tmp_path, deepseek_dir, engine) as fleet, sent(fleet, "from-the-environment") as caller:
        assert caller.recv(12).endswith(b"200")
        fleet.instances[0].terminate()
        wait_for(is_refused, 20)
        assert not engine.hung_up.is_set()
