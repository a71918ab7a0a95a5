"""Where the tokens of a request go, and why the cache missed."""
