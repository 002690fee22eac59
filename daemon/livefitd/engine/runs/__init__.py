"""Finds where the last run starts."""
