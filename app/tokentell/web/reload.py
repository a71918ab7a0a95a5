"""Applying a changed configuration on SIGHUP, with no gap.

gunicorn's own reload replaces the workers. That cuts the streams that outlast its grace period, and lets
open connections go on with the old settings. Here each process builds a new application beside the old one,
and then hands it the next request. A running call keeps the one that it began with.

The master goes first, so that a wrong file reaches no worker, and so that later workers have the new one.
"""

import gc
import logging
import signal
import threading
from typing import Any

from flask import Flask

from tokentell import heap
from tokentell.errors import TokentellError
from tokentell.web.app import reloaded

log = logging.getLogger(__name__)


def reload_master(server: Any) -> None:
    if not (app := _reloaded(server.app.wsgi(), insist=True)):
        return
    server.app.callable = app
    gc.unfreeze()  # or what only the old one used would be kept for good
    gc.collect()
    server.kill_workers(signal.SIGHUP)


def reload_on_hup(worker: Any) -> None:
    """Have a worker reload in a thread, one reload at a time, while it goes on serving."""

    def reload() -> None:
        with one_at_a_time, heap.loading():
            worker.wsgi = _reloaded(worker.wsgi, insist=False) or worker.wsgi

    one_at_a_time = threading.Lock()
    signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=reload, daemon=True).start())
    signal.siginterrupt(signal.SIGHUP, False)


def _reloaded(app: Flask, *, insist: bool) -> Flask | None:
    try:
        app = reloaded(app, insist=insist)
    except TokentellError as error:
        log.error("The configuration was not reloaded, and the old one goes on: %s", error)
    except Exception:  # a plugin's fault must not stop the service
        log.exception("The configuration was not reloaded, and the old one goes on")
    else:
        log.info("Reloaded the configuration")
        return app
    return None
