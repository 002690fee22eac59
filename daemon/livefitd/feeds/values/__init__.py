"""Numbers, dates and zones as people and loggers write them."""
