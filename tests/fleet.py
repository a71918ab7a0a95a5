"""Instances of the real service on one database, in front of the scripted engine."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx2

from processes import BIN, SERVE, environment, serving, wait_for
from support import ADMIN_KEY, DEEPSEEK, HELLO
from tokentell.accounts.accounts import Accounts
from tokentell.settings import load_settings

GUNICORN = (
    BIN / "gunicorn",
    "--config",
    "deploy/gunicorn.conf.py",
    "--bind",
    "127.0.0.1:0",
    "--workers",
    "2",
)


class Fleet:
    def __init__(self, instances, engine, accounts, http):
        self.instances, self.engine, self.accounts, self.http = instances, engine, accounts, http

    def request(self, key, number=0, path="/v1/chat/completions", **fields):
        """Each has a connection of its own, so that every worker gets some."""
        url = self.instances[number % len(self.instances)].url + path
        body = json.dumps({"model": DEEPSEEK, "messages": HELLO, **fields})
        headers = {"x-api-key": key, "Content-Type": "application/json"}
        return self.http.build_request("POST", url, content=body, headers=headers)

    def post(self, *arguments, **fields):
        return self.http.send(self.request(*arguments, **fields))

    def admin(self, method, path, body=None, number=0, **headers):
        url = f"{self.instances[number % len(self.instances)].url}/admin/{path}"
        return self.http.request(method, url, json=body, headers={"x-api-key": ADMIN_KEY, **headers})

    def at_once(self, calls, key, **fields):
        gate = threading.Barrier(calls)

        def send(number):
            gate.wait()
            return self.post(key, number, **fields).status_code

        with ThreadPoolExecutor(calls) as pool:
            return list(pool.map(send, range(calls)))


def workers(instance):
    return list(map(int, Path(f"/proc/{instance.pid}/task/{instance.pid}/children").read_text().split()))


@contextmanager
def fleet_of(
    count, home, models_dir, engine, database_url="", command=SERVE, settings="", workers=2, model_settings=""
):
    (home / "c.toml").write_text(
        f'{settings}\n[models."{DEEPSEEK}"]\nengine_url = "{engine.url}"\n'
        f"input_price = 0.61\noutput_price = 2.2\n{model_settings}"
    )
    env = environment(
        home,
        TOKENTELL_MODELS_DIR=models_dir,
        TOKENTELL_CONFIG=home / "c.toml",
        TOKENTELL_DATABASE_URL=database_url,
        TOKENTELL_API_KEYS="from-the-environment",
        TOKENTELL_ADMIN_KEY=ADMIN_KEY,
        TOKENTELL_METRICS_TOKEN="scraper",
    )
    command = (*command, "--workers", str(workers))
    with ExitStack() as stack:
        instances = [stack.enter_context(serving(env, home / f"{n}.log", command)) for n in range(count)]
        wait_for(
            lambda: all(len(re.findall("Booting worker", up.log.read_text())) >= workers for up in instances)
        )
        accounts = Accounts(load_settings(env))
        stack.enter_context(closing(accounts.database))
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        http = stack.enter_context(httpx2.Client(limits=limits, timeout=60, trust_env=False))
        yield Fleet(instances, engine, accounts, http)
