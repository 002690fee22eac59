"""The readers of each form of file and stream."""
