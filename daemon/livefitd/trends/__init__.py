"""Compiled code that finds the runs and cycles of a trend, and forecasts it. No streams."""
