"""gunicorn's settings, for `tokentell serve` and for `gunicorn wsgi:app` alike."""

import gc
import os
import signal
from functools import partial
from typing import Any

from tokentell.admission import THREADS
from tokentell.backends.upkeep import start_upkeep
from tokentell.metrics import forget_worker
from tokentell.web.first_run import welcome
from tokentell.web.reload import reload_master, reload_on_hup

bind = "127.0.0.1:8000"
workers = min(os.cpu_count() or 1, 4)
worker_class = "tokentell.web.worker.Worker"  # threads: the tokenizers release the GIL
threads = THREADS  # made only when needed
worker_connections = 10_000  # past this not even a probe is accepted, so it is far above what is admitted
keepalive = 75  # seconds; longer than the 60 for which nginx keeps an idle connection
graceful_timeout = 120  # seconds for open streams to finish after SIGTERM
preload_app = True  # the workers share the vocabularies' memory
control_socket_disable = True  # two services under one user would take each other's socket

_HELD_SIGNALS = [signal.SIGTERM, signal.SIGHUP]


def on_starting(server: Any) -> None:
    server.handle_hup = partial(reload_master, server)  # gunicorn has no hook that can refuse a reload


def when_ready(server: Any) -> None:
    welcome(server.LISTENERS[0].getsockname(), tls=server.cfg.is_ssl)


def pre_fork(server: Any, worker: Any) -> None:
    gc.freeze()  # or the collector's marks would copy the shared pages into every worker
    # A worker loses a SIGTERM that comes before it has its own handlers, and the stop then takes the whole
    # graceful_timeout. A SIGHUP would kill it. Blocked, the signals wait for them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _HELD_SIGNALS)


def post_worker_init(worker: Any) -> None:
    start_upkeep()
    reload_on_hup(worker)
    _unblock_signals()


def child_exit(server: Any, worker: Any) -> None:
    forget_worker(worker.pid)


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HELD_SIGNALS)


os.register_at_fork(after_in_parent=_unblock_signals)  # gunicorn has no hook for the master after a fork
