"""Request handling, the socket loop and keys."""
