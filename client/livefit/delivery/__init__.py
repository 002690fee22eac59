"""A sample passes through buffer, outbox, session, connection and socket, in that order."""
