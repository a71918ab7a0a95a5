"""API keys, and the database that holds them."""
