"""The service in this process, in front of the scripted engine."""

import json
from dataclasses import replace
from decimal import Decimal

from sqlalchemy import select

from conformance.check import as_messages, as_responses
from support import DEEPSEEK, HELLO, client_of
from tokentell.accounts.tables import usage_log

PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
SPELLINGS = {"chat": dict, "messages": as_messages, "responses": as_responses}
PRICES = {"input_price": Decimal("0.61"), "output_price": Decimal("2.2")}


class Service:
    def __init__(self, catalogue, engine, accounts, monkeypatch):
        self.catalogue, self.engine, self.accounts = catalogue, engine, accounts
        self._monkeypatch = monkeypatch
        for model in catalogue:
            self.set(model.id, engine_url=engine.url, **PRICES)

    def set(self, model_id=DEEPSEEK, **values):
        """The catalogue is shared by all tests, as its vocabularies take seconds to load."""
        model = self.catalogue.find(model_id)
        self._monkeypatch.setattr(model, "settings", replace(model.settings, **values))

    def start(self, settings):
        self.client = client_of(self.catalogue, settings, self.accounts)
        return self

    def post(self, format_name="chat", chat=None, key="secret", path=None, **fields):
        body = {"model": DEEPSEEK, **SPELLINGS[format_name](chat or {"messages": HELLO}), **fields}
        options = {"content_type": "application/json", "headers": {"Authorization": f"Bearer {key}"}}
        return self.client.post(path or PATHS[format_name], data=json.dumps(body), buffered=True, **options)

    def inspect(self, chat, format_name="chat", key="secret", **fields):
        question = {
            "model": DEEPSEEK,
            "format": format_name,
            "request": SPELLINGS[format_name](chat),
            **fields,
        }
        options = {"content_type": "application/json", "headers": {"Authorization": f"Bearer {key}"}}
        return self.client.post("/v1/inspect", data=json.dumps(question), **options)

    def tokens(self, chat, model=DEEPSEEK):
        return self.post("chat", chat, path="/v1/tokenize", model=model).json["tokens"]

    def usage(self, format_name="chat", chat=None, **fields):
        """The input and how much of it was cached, from a reply of any kind."""
        response = self.post(format_name, chat, **fields)
        assert response.status_code == 200, response.text
        bodies = [e.get("response", e) for e in events(response)] if fields.get("stream") else [response.json]
        usage = [body["usage"] for body in bodies if body.get("usage")][-1]
        if format_name == "messages":
            return usage["input_tokens"] + usage["cache_read_input_tokens"], usage["cache_read_input_tokens"]
        name = "prompt_tokens" if format_name == "chat" else "input_tokens"
        return usage[name], usage[f"{name}_details"]["cached_tokens"]

    def rows(self):
        with self.accounts.database.reading() as connection:
            return connection.execute(select(usage_log).order_by(usage_log.c.id)).all()

    def last_row(self):
        with self.accounts.database.reading() as connection:
            return connection.execute(select(usage_log).order_by(usage_log.c.id.desc()).limit(1)).one()


def events(response):
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]
