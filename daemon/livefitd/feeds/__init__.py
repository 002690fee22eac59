"""Clients that bring samples in from files, brokers, sockets and Spark."""
