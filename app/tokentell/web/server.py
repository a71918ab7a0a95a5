"""gunicorn, started from Python."""

from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from tokentell.web import gunicorn_config
from tokentell.web.app import app_from_environment


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, **overrides: Any) -> None:
        self._settings = vars(gunicorn_config) | {k: v for k, v in overrides.items() if v is not None}
        super().__init__()

    def load_config(self) -> None:
        for name in self._settings.keys() & self.cfg.settings.keys():
            self.cfg.set(name, self._settings[name])

    def load(self) -> Flask:
        return app_from_environment()
