"""The stores on one database."""

from tokentell.accounts.backends import database_for
from tokentell.accounts.keys import KeyChecker, KeyStore
from tokentell.accounts.ledger import Ledger
from tokentell.accounts.usage import UsageLog
from tokentell.settings import Settings


class Accounts:
    """The keys, the ledger and the usage log, on the database that the settings choose."""

    def __init__(self, settings: Settings) -> None:
        self.database = database_for(settings)
        self.keys = KeyStore(self.database)
        self.checker = KeyChecker(self.keys, settings.api_keys)
        self.ledger = Ledger(self.database, settings.requests_per_minute)
        self.usage = UsageLog(self.database)
