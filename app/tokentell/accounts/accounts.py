"""The stores on one database."""

import re

from tokentell.accounts.backends import database_for
from tokentell.accounts.identity import KeyChecker
from tokentell.accounts.keys import KeyService
from tokentell.accounts.ledger import Ledger
from tokentell.accounts.usage import UsageLog
from tokentell.conversation import mend_unicode
from tokentell.errors import UnknownKey
from tokentell.settings import Settings


class Accounts:
    """The keys, the ledger and the usage log, on the database that the settings choose."""

    def __init__(self, settings: Settings) -> None:
        self.database = database_for(settings)
        self.checker = KeyChecker(self.database, settings.api_keys)
        self.ledger = Ledger(self.database, settings.requests_per_minute)
        self.keys = KeyService(self.database, self.ledger)
        self.usage = UsageLog(self.database)

    def any_key_id(self, handle: str) -> str:
        """The id that a handle stands for in the usage log, which also has keys from the environment."""
        try:
            return self.keys.find(handle := mend_unicode(handle)).id
        except UnknownKey:
            if known := self.checker.identify(handle):
                return known.key_id
            if re.fullmatch("[0-9a-f]{16}", handle):
                return handle
            raise
