"""Whether, how and when a stream has changed: scores, rolling fits and breaks."""
