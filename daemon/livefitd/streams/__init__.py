"""Streams: kept rows, buckets of older ones, spans and settings."""
