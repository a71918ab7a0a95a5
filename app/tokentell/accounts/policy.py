"""What a key may do, and reading it as an operator types it. A wrong value raises `ValueError`."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TypedDict

from tokentell.conversation import mend_unicode
from tokentell.errors import InvalidRequest, UnknownModel
from tokentell.models.catalogue import Catalogue

MOST_RATE = 10**9

_AMOUNT = re.compile(r"([-+]?)\$?(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})")
_DAYS = re.compile(r"(\d{1,4})d")
_LONGEST_NAME = 200


class Policy(TypedDict, total=False):
    """None lifts a limit, or for the rate gives the default."""

    models: list[str] | None
    expires_at: datetime | None  # UTC
    monthly_budget_nanodollars: int | None
    requests_per_minute: int | None


def read_name(text: str) -> str:
    if len(name := mend_unicode(text).strip()) > _LONGEST_NAME or "\0" in name:
        raise ValueError(f"give at most {_LONGEST_NAME} characters, and no NUL")
    return name


def read_signed_dollars(text: str) -> int:
    """An amount of dollars, in nano-dollars."""
    if not (amount := _AMOUNT.fullmatch(text.strip())):
        raise ValueError("give dollars as in 1250.50: no commas, and at most nine digits on each side")
    return int(Decimal(amount[1] + amount[2]).scaleb(9))


def read_dollars(text: str) -> int:
    if (amount := read_signed_dollars(text)) < 0:
        raise ValueError("it cannot be negative")
    return amount


def read_expiry(text: str) -> datetime:
    """A moment in UTC. A date alone is the start of that day, and a time with no zone is in UTC."""
    try:
        if days := _DAYS.fullmatch(text := text.strip()):
            moment = datetime.now(UTC) + timedelta(int(days[1]))
        else:
            moment = datetime.fromisoformat(text)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None, microsecond=0)
    except (ValueError, OverflowError):
        raise ValueError(
            "give a date, a time or days from now: 2027-03-31, 2027-03-31T18:00Z or 90d"
        ) from None


def model_ids(catalogue: Catalogue, names: list[str]) -> list[str]:
    """The ids of served models. A key keeps ids, since an alias may later name another model."""
    try:
        return list(dict.fromkeys(catalogue.find(name.strip(), closed_too=True).id for name in names))
    except UnknownModel as error:
        raise InvalidRequest(f"{error}.{catalogue.suggestion(error.name)}") from None
