"""Applies a fit to the rows of any source, and passes them on."""
