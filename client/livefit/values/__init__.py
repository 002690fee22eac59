"""What callers pass in, checked: numbers, times, names and batches, and their limits."""
