"""Every limit of livefit. `status` reports them, and docs/operations.md explains them."""

MESSAGE_BYTES = 256 << 20
MESSAGE_NESTING = 8
MESSAGE_VALUES = 4_000_000  # a column sent as bytes is one value
MESSAGE_CONTAINERS = 200_000
ENVELOPE_FRAMES = 8

NAME_CHARACTERS = 256
TERMS = 64
TERM_DEPTH = 32
DEGREE = 10
KEEP_ROWS = 10_000_000
WINDOWS = 1_000_000  # of a rolling fit of one input; fewer as the sums are larger
FORECASTS = 20_000  # in one reply, since each holds its paths
STREAMS = 2_000_000
SOURCES_PER_STREAM = 10_000
SETTING_PATTERNS = 100_000
MISSING_VALUES = 32

PRODUCERS = 10_000
CHANGES_IN_FLIGHT = 128
CURSORS = 1_000_000
CURSOR_BYTES = 65_536
CURSOR_DAYS = 30  # a full table forgets only the cursors that were unused for this long

LARGEST_TERM = 1e100
SMALLEST_WEIGHT = 1e-50
LARGEST_WEIGHT = 1e50
FUTURE_SECONDS = 3600

CLIENT_BUFFER_BYTES = 64 << 20
CLIENT_WINDOW_BYTES = 48 << 20


def as_dict() -> dict[str, float]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}
