"""gunicorn reads this file when it is started in this folder."""

from tokentell.web.gunicorn_config import *  # noqa: F403
