"""The simulated sensors of `livefit demo`, and their scoreboard."""
