"""Exact token counts for open-weight models."""

import logging
from typing import TYPE_CHECKING

from tokentell.errors import (
    CannotFit,
    InvalidRequest,
    ModelUnavailable,
    SettingsError,
    TokentellError,
    Uncountable,
    UnknownModel,
)
from tokentell.settings import ModelSettings, Settings

if TYPE_CHECKING:
    from tokentell.counter import Counter

__all__ = [
    "CannotFit",
    "Counter",
    "InvalidRequest",
    "ModelSettings",
    "ModelUnavailable",
    "Settings",
    "SettingsError",
    "TokentellError",
    "Uncountable",
    "UnknownModel",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> object:
    """Import `Counter` on first use. Plugins and the command start faster without what it imports."""
    if name != "Counter":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tokentell.counter import Counter

    return Counter
