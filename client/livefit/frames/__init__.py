"""Data frames as samples, and the template that names their streams."""
