"""A worker's standing jobs on the database."""

import logging
import threading
import time
from collections.abc import Callable

from tokentell.errors import DatabaseUnavailable

log = logging.getLogger(__name__)


def repeat(job: Callable[[], None], seconds: float) -> None:
    """Run `job` every `seconds` in a thread, for as long as this process lives. An outage is logged once."""

    def run() -> None:
        was_failing = False
        while True:
            try:
                job()
                was_failing = False
            except DatabaseUnavailable as error:
                if not was_failing:
                    log.error("%s", error)
                was_failing = True
            time.sleep(min(seconds, 1) if was_failing else seconds)

    threading.Thread(target=run, daemon=True).start()
