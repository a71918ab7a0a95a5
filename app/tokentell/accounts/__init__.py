"""API keys, their balances and limits, the usage log, and the database that holds them."""
