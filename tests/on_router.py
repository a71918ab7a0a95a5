"""The real vllm-router, set up as in deploy/, before four real vLLM servers: `make test-engines`."""

import json
import os
import random
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx2
import pytest

import peers
from fleet import fleet_of, workers
from mix import prose
from on_vllm import SUBJECTS, files_of
from processes import free_port, tokentell, wait_for
from support import DEEPSEEK, ROOT, say
from tokentell.accounts.identity import key_id
from tokentell.accounts.usage import Selection, totals

CONVERSATIONS, TURNS = 40, 8


@pytest.fixture(scope="module")
def replicas(catalogue):
    files = files_of(catalogue.find(DEEPSEEK))
    servers = [peers.weightless_vllm(SUBJECTS["DeepSeek"], files, "Seven jars.") for _ in range(4)]
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        yield list(pool.map(stack.enter_context, servers))


def router_before(replicas):
    unit = (ROOT / "deploy/vllm-router.service").read_text().replace("\\\n", "")
    flags = re.search(r"ExecStart=\S+(.*)--worker-urls", unit)[1]
    flags = flags.replace("8001", "PORT").replace("29000", str(free_port())).split()
    urls = [f"http://127.0.0.1:{replica.port}" for replica in replicas]
    return peers.running([peers.installed("vllm-router") / "bin/vllm-router", *flags, "--worker-urls", *urls])


@contextmanager
def service_before(server, home, models_dir):
    home.mkdir()
    engine = SimpleNamespace(url=f"http://127.0.0.1:{server.port}/v1")
    with fleet_of(2, home, models_dir, engine, model_settings='engine_model = "m"') as fleet:
        fleet.key = fleet.accounts.keys.create("", requests_per_minute=10**6)
        yield fleet


def served(replica):
    text = httpx2.get(f"http://127.0.0.1:{replica.port}/metrics", trust_env=False).text
    return sum(map(float, re.findall(r"(?m)^vllm:request_success_total\S* (\S+)", text)))


def openings(dice):
    """They share a system text, as one agent's do, and name no session."""
    system = say("system", prose(dice, 3400))
    return [[system, say("user", prose(dice, 1700))] for _ in range(CONVERSATIONS)]


def converse(fleet):
    """The sums of 40 conversations that take turns in no order, four calls at a time."""

    def take_turn(numbered):
        number, messages = numbered
        fleet.post(fleet.key, number, messages=messages).raise_for_status()

    chats = openings(dice := random.Random(0))
    with ThreadPoolExecutor(4) as pool:
        for _ in range(TURNS):
            list(pool.map(take_turn, enumerate(dice.sample(chats, len(chats)))))
            for messages in chats:
                messages += say("assistant", "Seven jars."), say("user", prose(dice, 800))
    return totals(fleet.accounts.usage.sums(Selection(key_id(fleet.key)), ["model"]))


def engine_of(fleet):
    listed = json.loads(tokentell(fleet.instances[0].env, "models", "--json").stdout)
    return next(own["engine"] for own in listed if own["id"] == DEEPSEEK)


def test_four_replicas_cache_as_one_does_and_share_the_conversations(replicas, tmp_path, deepseek_dir):
    with service_before(replicas[0], tmp_path / "one", deepseek_dir) as fleet:
        one = converse(fleet)
    before = list(map(served, replicas))
    with router_before(replicas) as router, service_before(router, tmp_path / "four", deepseek_dir) as fleet:
        four = converse(fleet)
    conversations = [
        (served(replica) - earlier) / TURNS for replica, earlier in zip(replicas, before, strict=True)
    ]
    print(f"Cached share: {four['cache_hit_rate']} of four, {one['cache_hit_rate']} of one; {conversations}")
    assert one["cache_hit_rate"] > 0.7
    assert four["cache_hit_rate"] >= 0.97 * one["cache_hit_rate"]
    assert four["drift_tokens"] == 0
    assert sum(conversations) == CONVERSATIONS
    assert max(conversations) <= 0.4 * CONVERSATIONS


def test_when_one_is_killed_only_its_open_streams_fail(replicas, tmp_path, deepseek_dir):
    def is_on_victim(messages):
        before = served(victim)
        fleet.post(fleet.key, messages=messages).raise_for_status()
        return served(victim) > before

    chats, victim = openings(random.Random(1))[:12], replicas[0]
    with router_before(replicas) as router, service_before(router, tmp_path / "s", deepseek_dir) as fleet:
        doomed = list(map(is_on_victim, chats))
        assert 0 < sum(doomed) < len(chats)
        long = {"stream": True, "max_tokens": 3000, "ignore_eos": True}
        processes = [victim.pid, *workers(victim)]
        os.kill(processes[-1], signal.SIGSTOP)  # its engine's core, so that its streams are still open
        requests = [
            fleet.request(fleet.key, n, messages=messages, **long) for n, messages in enumerate(chats)
        ]
        with ThreadPoolExecutor(len(chats)) as pool:
            streams = list(pool.map(lambda request: fleet.http.send(request, stream=True), requests))
        for pid in processes:
            os.kill(pid, signal.SIGKILL)
        next_turns = [fleet.post(fleet.key, n, messages=messages) for n, messages in enumerate(chats * 3)]
        assert [b'"error"' in stream.read() for stream in streams] == doomed
        assert Counter(reply.status_code for reply in next_turns) == {200: len(next_turns)}
        rows = fleet.accounts.usage.rows(Selection(key_id(fleet.key)))
        assert [row["cost_nanodollars"] for row in rows if row["outcome"] == "failed"] == [0] * sum(doomed)
        wait_for(lambda: engine_of(fleet) == "up")  # the router may ask the dead one until its next checks
