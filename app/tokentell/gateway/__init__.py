"""Generation: the request to the engine, its reply, and the bill."""
