"""Compiled work on a span that is cut into cells, each the sums of some neighbouring samples."""
