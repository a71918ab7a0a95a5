"""Killing workers under load, and what the books say afterwards."""

import os
import random
import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import httpx2

from engine import answer, delta
from fleet import workers
from processes import wait_for
from tokentell.accounts.identity import key_id
from tokentell.accounts.usage import Selection

CREDIT = 10**12


class Audit(NamedTuple):
    key: str
    replies: int  # that reached their end
    unfinished: int
    replies_without_their_one_row: int
    nanodollars_astray: int


def kill_under_load(fleet, kills):
    key, stop, dice = (
        fleet.accounts.keys.create("", CREDIT, requests_per_minute=10**6),
        threading.Event(),
        random.Random(0),
    )
    fleet.engine.script = lambda _: answer(delta(content="a"), 0.02, output=dice.randint(1, 50))
    with ThreadPoolExecutor(12) as pool:
        callers = [pool.submit(_call_until, stop, fleet, key, number) for number in range(12)]
        try:
            for _ in range(kills):
                time.sleep(dice.uniform(0.1, 0.3))
                _kill_a_worker(dice.choice(fleet.instances), dice)
        finally:
            stop.set()
    outputs = {request_id: output for caller in callers for request_id, output in caller.result()}
    rows = list(fleet.accounts.usage.rows(Selection(key_id(key))))
    logged = Counter((row["request_id"], row["outcome"], row["cost_nanodollars"]) for row in rows)
    wrong = sum(logged[id_, "completed", 84 * 610 + output * 2200] != 1 for id_, output in outputs.items())
    astray = (
        CREDIT
        - sum(row["cost_nanodollars"] for row in rows)
        - fleet.accounts.ledger.account(key_id(key)).balance
    )
    return Audit(key, len(outputs), sum(row["outcome"] == "unfinished" for row in rows), wrong, astray)


def _kill_a_worker(instance, dice):
    os.kill(victim := dice.choice(wait_for(lambda: workers(instance))), signal.SIGKILL)
    wait_for(lambda: victim not in workers(instance))


def _call_until(stop, fleet, key, number):
    """The request id and the output tokens of each reply that gave its usage."""
    ended = []
    while not stop.is_set():
        number += 1
        with suppress(httpx2.TransportError):
            response = fleet.post(key, number, stream=number % 3 > 0, max_tokens=50)
            if output := re.search(r'"completion_tokens":(\d+)', response.text):
                ended.append((response.headers["X-Request-Id"], int(output[1])))
    return ended
