"""Streams by name: their registry, settings, editing, export and merge."""
