"""The terms of a model: read from text as data, and evaluated on columns."""
