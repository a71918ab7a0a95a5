"""Preparing a prompt: one render and one encoding, from which everything about a request is read."""
