"""The client of the inference engines: what they are sent, and how their streams are read."""
