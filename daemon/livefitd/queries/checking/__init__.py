"""The one judgement of streams against their limits."""
