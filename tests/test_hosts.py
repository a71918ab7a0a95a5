"""Two instances on one database."""

import re
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from engine import Engine, answer, delta, running
from fleet import fleet_of
from killing import kill_under_load
from mix import PLANTS, traffic, wrongly_named
from postgres import PASSWORD
from processes import wait_for
from support import DEEPSEEK, say
from tokentell.accounts.identity import RECHECK_SECONDS, key_id
from tokentell.accounts.usage import Selection

PRO = "DeepSeek-V4-Pro-0813-3BIT-REAP"
COST = 84 * 610 + 5 * 2200


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def started(request, tmp_path_factory, deepseek_dir):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else ""
    home = tmp_path_factory.mktemp("fleet")
    with running(Engine()) as engine, fleet_of(2, home, deepseek_dir, engine, url) as fleet:
        yield fleet


@pytest.fixture
def fleet(started):
    started.engine.reset()
    return started


def rows(fleet, key):
    return list(fleet.accounts.usage.rows(Selection(key_id(key))))


def scrape(fleet):
    found = Counter()
    for instance in fleet.instances:
        text = fleet.http.get(f"{instance.url}/metrics", headers={"Authorization": "Bearer scraper"}).text
        for sample in (s for family in text_string_to_metric_families(text) for s in family.samples):
            found[sample.name, *sample.labels.values()] += sample.value
    return found


def test_a_prompt_sent_to_one_hits_on_the_others(fleet):
    key, long = fleet.accounts.keys.create(""), [say("user", " jar" * 3917)]
    usages = [fleet.post(key, number, messages=long).json()["usage"] for number in range(6)]
    assert [usage["prompt_tokens_details"]["cached_tokens"] for usage in usages] == [0, *[3136] * 5]
    assert set(fleet.at_once(20, key, messages=[say("user", " jam" * 9000)])) == {200}


def test_of_200_calls_at_once_exactly_120_get_in_and_the_metrics_agree(fleet):
    key, before = fleet.accounts.keys.create(""), scrape(fleet)
    assert Counter(fleet.at_once(200, key)) == {200: 120, 429: 80}
    assert (len(fleet.engine.requests), len(rows(fleet, key))) == (120, 120)
    added = scrape(fleet) - before
    assert added["tokentell_requests_total", "/v1/chat/completions", "429"] == 80
    assert added["tokentell_request_seconds_count", "/v1/chat/completions"] == 200
    assert added["tokentell_generations_total", DEEPSEEK, "completed"] == 120
    assert added["tokentell_tokens_total", "input", DEEPSEEK] == 120 * 84
    assert added["tokentell_compared_generations_total", DEEPSEEK, "engine_more"] == 120
    assert added["tokentell_drift_tokens_total", DEEPSEEK, "engine_more"] == 120 * (1000 - 84)
    assert added["tokentell_cost_dollars_total", DEEPSEEK] == pytest.approx(120 * COST / 1e9)


def test_50_calls_at_once_never_overdraw_a_balance(fleet):
    key, fleet.engine.script = fleet.accounts.keys.create("", credit=3 * COST + 7), [0.2, *answer()]
    statuses = Counter(fleet.at_once(50, key, max_tokens=5))
    assert (statuses[200], statuses[402] + statuses[429], len(fleet.engine.requests)) == (3, 47, 3)
    account = fleet.accounts.ledger.account(key_id(key))
    assert account.balance == 7
    assert account.held == 0


def test_nor_a_monthly_budget(fleet):
    key, fleet.engine.script = (
        fleet.accounts.keys.create("", monthly_budget_nanodollars=3 * COST + 7),
        [0.2, *answer()],
    )
    assert Counter(fleet.at_once(50, key, max_tokens=5))[200] == len(fleet.engine.requests) == 3
    assert fleet.accounts.keys.find(key).spent_this_month_nanodollars == 3 * COST


def test_a_key_made_on_one_is_changed_credited_and_rotated_on_all(fleet):
    def becomes(key, status):
        time.sleep(RECHECK_SECONDS)
        assert set(fleet.at_once(8, key, path="/v1/tokenize")) == {status}

    with ThreadPoolExecutor(6) as pool:
        made = pool.map(lambda n: fleet.admin("POST", "keys", {"name": "ann", "models": [PRO]}, n), range(6))
        (key,) = (reply.json()["key"] for reply in made if reply.status_code != 409)
        retry = partial(fleet.admin, "POST", "keys/ann/credit", {"amount_usd": 5}, **{"Idempotency-Key": "a"})
        assert {reply.json()["balance_usd"] for reply in pool.map(retry, range(6))} == {5}
    assert set(fleet.at_once(8, key)) == {403}
    fleet.admin("PATCH", "keys/ann", {"models": None})
    becomes(key, 200)
    new = fleet.admin("POST", "keys/ann/rotate", number=1).json()["key"]
    assert set(fleet.at_once(8, new)) == {200}
    becomes(key, 401)
    assert fleet.admin("GET", "usage?key=ann").json()["totals"]["cost_nanodollars"] == 8 * COST
    fleet.admin("PATCH", "keys/ann", {"expires_at": "2026-01-01"})
    becomes(new, 401)


def test_the_causes_of_misses_are_found_whichever_instance_had_the_last_turn(fleet):
    plants = [plant for plant in PLANTS if plant not in ("a pause", "a model", "an image")]
    steps, before = list(traffic(1, [DEEPSEEK], plants, rounds=6)), scrape(fleet)
    key = fleet.accounts.keys.create("", requests_per_minute=10**6)
    for number, step in enumerate(steps):
        fleet.engine.script = answer(cached=0 if step.plant == "a cold engine" else 1000)
        fleet.post(key, number, **step.request)
    log, added = rows(fleet, key)[::-1], scrape(fleet) - before
    assert not wrongly_named(steps, [row["miss_cause"] for row in log])
    clocks = [row["lost_nanodollars"] for row in log if row["miss_cause"] == "system_changed"]
    assert added["tokentell_cache_misses_total", "system_changed", DEEPSEEK] == len(clocks)
    assert added["tokentell_cache_lost_dollars_total", "system_changed", DEEPSEEK] == pytest.approx(
        sum(clocks) / 1e9
    )


def test_an_engines_health_is_a_metric(fleet):
    assert scrape(fleet)["tokentell_engine_up", DEEPSEEK] == 2
    fleet.engine.status = 503
    assert scrape(fleet).get(("tokentell_engine_up", DEEPSEEK)) == 0


def test_the_books_balance_after_workers_are_killed(fleet):
    audit = kill_under_load(fleet, kills=10)
    assert (audit.replies_without_their_one_row, audit.nanodollars_astray) == (0, 0)
    assert (audit.replies > 0, audit.unfinished > 0) == (True, True)
    wait_for(lambda: scrape(fleet)["tokentell_generations_running",] == 0)


def test_the_metrics_take_their_own_token_alone(fleet):
    for token in "", "from-the-environment", "é":
        headers = {"Authorization": f"Bearer {token}".strip().encode()}
        assert fleet.http.get(f"{fleet.instances[0].url}/metrics", headers=headers).status_code == 401


def test_the_log_has_request_ids_and_no_key_or_prompt(fleet):
    key, instance = fleet.accounts.keys.create(""), fleet.instances[0]
    served = fleet.post(key, messages=[say("user", "my diagnosis")])
    fleet.engine.script = (401, {"error": {"message": f"wrong key {key} for my diagnosis"}})
    failed = fleet.post(key, path=f"/v1/messages?key={key}")
    for broken in f"GET / HTTP/1.1\r\nHost: a\r\nAuthorization Bearer {key}", f"GET /?key={key} x HTTP/1.1":
        with socket.create_connection(("127.0.0.1", int(instance.url.rpartition(":")[2]))) as caller:
            caller.sendall(f"{broken}\r\n\r\n".encode())
            assert b" 400 " in caller.recv(100)
    log = instance.log.read_text()
    assert f"[{served.headers['X-Request-Id']}] completed key={key_id(key)} model={DEEPSEEK}" in log
    assert f"[{failed.headers['Request-Id']}] {DEEPSEEK}: the engine answered 401" in log
    assert log.count("Invalid request") == 2
    assert not re.search(f"{key[3:]}|diagnosis|scraper|from-the-environment", log)


@pytest.mark.parametrize("started", ["postgresql"], indirect=True)
def test_while_the_database_is_down_counts_go_on_and_nothing_runs_unbilled(fleet, postgres):
    def readiness():
        return {fleet.http.get(f"{up.url}/readyz").status_code for up in fleet.instances}

    key, revoked = fleet.accounts.keys.create("", credit=10**9), fleet.accounts.keys.create("")
    fleet.accounts.keys.revoke(key_id(revoked))
    time.sleep(RECHECK_SECONDS)
    postgres.stop()
    try:
        assert set(fleet.at_once(16, key, path="/v1/tokenize")) == {200}
        assert set(fleet.at_once(8, key) + fleet.at_once(8, "from-the-environment")) == {503}
        assert (fleet.post(revoked, path="/v1/tokenize").status_code, readiness()) == (503, {503})
        assert fleet.engine.requests == []
    finally:
        postgres.start()
    assert (set(fleet.at_once(8, key)), readiness()) == ({200}, {200})
    assert not any(PASSWORD in up.log.read_text() for up in fleet.instances)


def test_open_streams_finish_after_sigterm(tmp_path, deepseek_dir, engine):
    engine.script = answer(delta(content="Sev"), 1.5, delta(content="en."))
    with fleet_of(1, tmp_path, deepseek_dir, engine) as fleet, ThreadPoolExecutor() as pool:
        reply = pool.submit(fleet.post, "from-the-environment", stream=True)
        wait_for(lambda: engine.requests)
        fleet.instances[0].terminate()
        assert reply.result().text.endswith("data: [DONE]\n\n")
        assert [row["outcome"] for row in rows(fleet, "from-the-environment")] == ["completed"]
