"""The livefit command. Heavy imports belong inside the commands that need them."""
