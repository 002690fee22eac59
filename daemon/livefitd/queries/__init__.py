"""The answers to questions about streams, one module for each kind."""
