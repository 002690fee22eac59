"""The SQLite store: a log of adds, and checkpoints of streams."""
