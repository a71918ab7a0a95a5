"""Whose request this thread is serving, for the layers that keep something in memory or find models.

Keys share nothing that is kept, or one could tell from the time of a reply what another has sent.
"""

from contextvars import ContextVar

current_key: ContextVar[str] = ContextVar("current_key", default="")  # its cache id, in the service
allowed_models: ContextVar[list[str] | None] = ContextVar("allowed_models", default=None)  # None is all
