"""How two processes share the compiling of the daemon's kernels."""

from livefitd.engine import ingest, solving, state, summing, upkeep
from livefitd.native.jit import compile_entries


def compile_engine() -> None:
    """Those set aside take half of the time, and share the kernels that sum rows."""
    adding = ingest.ingest, upkeep.settle_streams, upkeep.remove_samples, state.absorb_state
    compile_entries(aside=(*adding, summing.sum_cells, solving.fit_selections))
