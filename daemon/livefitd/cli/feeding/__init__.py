"""The commands that read a source of rows."""
