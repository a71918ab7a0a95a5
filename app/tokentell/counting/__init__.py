"""A model and a text or a conversation in, a number of tokens out."""
