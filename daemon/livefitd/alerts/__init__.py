"""The notifier: a client of `check` that tells people of each change of state."""
