"""Counting files, folders and JSON Lines, a record at a time."""
