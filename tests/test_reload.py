"""SIGHUP applies the configuration, on two instances that are in use."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from engine import Engine, answer, delta, running
from fleet import GUNICORN, fleet_of, workers
from processes import SERVE, tokentell, wait_for
from support import DEEPSEEK, HELLO, model_folder
from tokentell.accounts.usage import Selection

KEY = "from-the-environment"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def started(request, tmp_path_factory, deepseek_dir):
    """A stop would cut a stream after a second, so one that lasts shows that no worker was stopped."""
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else ""
    home, command = (
        tmp_path_factory.mktemp("reload"),
        SERVE if url else (*GUNICORN, "--graceful-timeout", "1"),
    )
    with (
        running(Engine()) as engine,
        fleet_of(2, home, deepseek_dir, engine, url, command, "requests_per_minute = 1000000") as fleet,
    ):
        fleet.config = home / "c.toml"
        fleet.first_config = fleet.config.read_text()
        yield fleet


@pytest.fixture
def fleet(started):
    yield started
    started.engine.reset()
    reload(started, started.first_config)


def reload(fleet, config, outcome="Reloaded the configuration", processes=3):
    def lines():
        return [up.log.read_text().count(outcome) for up in fleet.instances]

    expected = [count + processes for count in lines()]
    fleet.config.write_text(config)
    for instance in fleet.instances:
        os.kill(instance.pid, signal.SIGHUP)
    wait_for(lambda: lines() == expected)


def output_price(fleet, reply):
    rows = fleet.accounts.usage.rows(Selection())
    row = next(row for row in rows if row["request_id"] == reply.headers["X-Request-Id"])
    return (row["cost_nanodollars"] - 84 * 610) / 5


@contextmanager
def under_load(fleet):
    """Counts and generations, on new connections and on one that is kept. Any that fails is raised."""

    def keep_calling(send, path):
        calls = 0
        while not is_over.is_set():
            send(fleet.request(KEY, calls, path)).raise_for_status()
            calls += 1
        return calls

    is_over = threading.Event()
    with ThreadPoolExecutor() as pool, httpx2.Client(trust_env=False) as kept:
        callers = [
            pool.submit(keep_calling, client.send, path)
            for client in (fleet.http, kept)
            for path in ("/v1/tokenize", "/v1/chat/completions")
        ]
        try:
            yield kept
        finally:
            is_over.set()
        assert all(caller.result() for caller in callers)


def test_a_new_price_and_model_apply_with_no_gap_and_a_running_call_keeps_its_price(fleet, tmp_path):
    may_end = threading.Event()

    def slowly():
        first, *rest = answer(delta(content="Sev"), 1.5, delta(content="en."))
        yield first
        may_end.wait(60)
        yield from rest

    fleet.engine.script = lambda body: slowly() if body.get("seed") else answer()
    added = f'\n[models.own]\nfolder = "{model_folder(tmp_path / "own")}"'
    streams = [fleet.http.send(fleet.request(KEY, n, stream=True, seed=1), stream=True) for n in range(2)]
    with under_load(fleet) as kept:
        reload(fleet, fleet.first_config.replace("2.2", "3") + added)
        later = [client.send(fleet.request(KEY, n)) for client in (fleet.http, kept) for n in range(4)]
    may_end.set()
    assert all(stream.read().endswith(b"data: [DONE]\n\n") for stream in streams)
    assert {output_price(fleet, reply) for reply in streams} == {2200}
    assert {output_price(fleet, reply) for reply in later} == {3000}
    assert set(fleet.at_once(8, KEY, path="/v1/tokenize", model="own")) == {200}

    for pid in workers(fleet.instances[0]):  # their successors come from the master
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: fleet.instances[0].log.read_text().count("Booting worker") == 4)
    assert output_price(fleet, fleet.post(KEY)) == 3000


def test_a_model_that_now_counts_otherwise_has_no_remembered_start(fleet):
    messages = [{"role": "user", "content": "jar " * 5000}, {"role": "assistant", "content": "Yes."}, *HELLO]

    def counts(**fields):
        return {
            fleet.post(KEY, n, "/v1/tokenize", messages=messages, **fields).json()["tokens"] for n in range(8)
        }

    before, without_thinking = counts(), counts(reasoning_effort="none")
    reload(fleet, fleet.first_config + "\noptions = { thinking = false }")
    assert counts() == without_thinking != before


def test_what_an_engine_said_of_itself_outlasts_a_reload(fleet):
    def windows():
        path = f"/v1/models/{DEEPSEEK}"
        replies = (fleet.http.get(up.url + path, headers={"x-api-key": KEY}) for up in fleet.instances * 2)
        return {reply.json()["context_window"] for reply in replies}

    fleet.engine.max_model_len = 50_000
    reload(fleet, config := fleet.first_config + '\nengine_model = "any"')
    assert windows() == {50_000}
    fleet.engine.status = 503
    reload(fleet, config)
    assert 50_000 in windows()  # a worker that had not been asked before does not know


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (("2.2", "cheap"), "as TOML in UTF-8: Invalid value (at line 5"),
        (("output_price", "output_prize"), "output_prize: No such setting"),
        (
            ("output_price", 'folder = "."\noutput_price'),
            f"{DEEPSEEK} works now, and would not: tokenizer.json",
        ),
    ],
)
def test_a_wrong_file_leaves_the_old_one_running_and_says_why(fleet, change, why):
    with under_load(fleet):
        reload(fleet, fleet.first_config.replace(*change), why, processes=1)
    assert {output_price(fleet, fleet.post(KEY, n)) for n in range(4)} == {2200}
    check = tokentell(fleet.instances[0].env, "serve", "--check")
    assert (why in check.stderr) == ("works now" not in why)
