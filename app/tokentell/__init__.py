"""Exact token counts for open-weight models."""

import logging

from tokentell.counting.counter import Counter
from tokentell.errors import (
    InvalidRequest,
    ModelUnavailable,
    SettingsError,
    TokentellError,
    Uncountable,
    UnknownModel,
)
from tokentell.settings import ModelSettings, Settings

__all__ = [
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
