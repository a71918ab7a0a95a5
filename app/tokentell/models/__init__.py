"""Which models there are, where their files lie, and loading them when they are first needed."""
