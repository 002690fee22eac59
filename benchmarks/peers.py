"""livefit beside its fastest peers. Every timed answer is checked, and livefit's clock stops only
after `flush`."""

import itertools
import math
import time

import msgpack
import numpy as np

from daemons import Wire
from exact import T
from harness import chosen, heading, rate_text, row, running_daemon, seconds, time_text
from servers import bare_pyzmq, postgres_server, valkey_server

ROWS = 10_000
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROWS)
Y = 2 * X + 1 + RNG.normal(0, 0.1, ROWS)
SLOPE = np.polyfit(X, Y, 1)[0]
PAIRS = list(zip(X.tolist(), Y.tolist(), strict=True))

_LUA_ADD = """
local data, n, x, y, xx, xy = ARGV[1], 0, 0, 0, 0, 0
for at = 1, #data, 16 do
  local a, b = struct.unpack('<dd', data, at)
  n, x, y, xx, xy = n + 1, x + a, y + b, xx + a * a, xy + a * b
end
for name, value in pairs({n = n, x = x, y = y, xx = xx, xy = xy}) do
  redis.call('HINCRBYFLOAT', KEYS[1], name, value)
end"""
_LUA_SLOPE = """
local n, x, y, xx, xy = unpack(redis.call('HMGET', KEYS[1], 'n', 'x', 'y', 'xx', 'xy'))
return tostring((n * xy - x * y) / (n * xx - x * x))"""


def check(value, expected=SLOPE, tolerance=1e-9):
    assert np.allclose(value, expected, rtol=tolerance, atol=0), (value, expected)


def rate(step, steps, finish=lambda: None, rows=ROWS):
    def work():
        for _ in range(steps):
            step()
        finish()

    return steps * rows / seconds(work)


def compare(work, ours, peers, text=rate_text):
    for peer, theirs in peers.items():
        if theirs is None:
            row(work, text(ours), peer, "not installed", "")
        else:
            ratio = ours / theirs if text is rate_text else theirs / ours
            row(work, text(ours), peer, text(theirs), f"{ratio:.2f}×")
        work = "″"


def summary():
    import pandas
    from river import linear_model, stats

    from livefitd import Summary

    ours, cov, var = Summary(), stats.Cov(), stats.Var()
    speed = rate(lambda: ours.add(X, Y), 2000)
    theirs = rate(lambda: (cov.update_many(X, Y), var.update_many(X)), 2000)
    check([ours.fit().slope, cov.get() / var.get()])
    compare("`Summary.add`, 1 input", speed, {"river `Cov` + `Var`": theirs})

    x = RNG.normal(size=(ROWS, 8))
    y = x @ np.arange(1.0, 9.0)
    ours, model, frame, series = (
        Summary(),
        linear_model.BayesianLinearRegression(),
        pandas.DataFrame(x),
        pandas.Series(y),
    )
    speed, theirs = (
        rate(lambda: ours.add(x, y), 300),
        rate(lambda: model.learn_many(frame, series), 300),
    )
    check([ours.fit().predict(x[0]), model.predict_one(dict(enumerate(x[0])))], y[0], 1e-5)
    compare("`Summary.add`, 8 inputs", speed, {"river `BayesianLinearRegression`": theirs})


def one_stream():
    packed = np.column_stack([X, Y]).tobytes()
    with running_daemon() as (_, client):
        ours = rate(lambda: client.add("s", X, Y), 3000, client.flush)
        check(client.fit("s").slope)
    with bare_pyzmq() as socket:
        bare = rate(
            lambda: socket.send(b"-" + X.tobytes() + Y.tobytes()),
            3000,
            lambda: (socket.send(b"?"), socket.recv()),
        )
    with valkey_server() as server:
        theirs = None
        if server:
            add = server.register_script(_LUA_ADD)
            theirs = rate(lambda: add(["s"], [packed]), 200)
            check(float(server.eval(_LUA_SLOPE, 1, "s")))
    compare("one stream", ours, {"bare pyzmq transfer": bare, "Valkey, Lua, not durable": theirs})


def polars_online_rate(batches, steps, expected, **options):
    try:
        import polars_online
    except ImportError:
        return None
    import polars

    spec = polars_online.spec.rls("fit", targets=["y"], features=["x"], delta=1e-9, **options)
    bank, frames = polars_online.ModelBank([spec]), itertools.cycle(map(polars.DataFrame, batches))
    speed = rate(lambda: bank.fit_predict(next(frames)), steps)
    check(bank.coef().filter(polars.col("term") == "x")["coef"].to_numpy(), expected, 0.01)
    return speed


def timed():
    theirs = polars_online_rate([{"x": X, "y": Y}], 100, SLOPE, half_life=3.6e6)
    offsets = np.arange(ROWS) / 1000
    with running_daemon() as (_, client):
        client.configure("faded", half_life="1h")
        for name, work in (
            ("timed", "a time for each row"),
            ("faded", "the same with `half_life`"),
        ):
            starts = itertools.count(T, ROWS / 1000)
            ours = rate(
                lambda name=name, starts=starts: client.add(
                    name, X, Y, time=next(starts) + offsets
                ),
                1000,
                client.flush,
            )
            check(client.fit(name).slope, tolerance=1e-5)
            compare(work, ours, {"polars-online `rls`, in-process": theirs})


def interleaved():
    names = [f"plant/sensor/{at:05}" for at in RNG.permutation(ROWS)]
    xs = itertools.cycle(RNG.normal(size=(7, ROWS)))
    batches = itertools.cycle([(x, 2 * x + 1) for x in itertools.islice(xs, 7)])
    with running_daemon() as (_, client):
        ours = rate(lambda: client.add(names, *next(batches)), 600, client.flush)
        # They are full after 15,000 rows. The log then outgrows them every 15,000 or so.
        for steps in (12_000, 30_000):
            start = time.perf_counter()
            for _ in range(steps):
                client.add(names, *next(batches))
            client.flush()
        full = steps * ROWS / (time.perf_counter() - start)
        check(client.fits()["slope"], 2)
    with postgres_server() as database:
        copied = postgres_copy_rate(database, names, batches) if database else None
    frames = [{"g": names, "x": x, "y": y} for x, y in itertools.islice(batches, 7)]
    online = polars_online_rate(frames, 21, 2, group="g", half_life=math.inf)
    peers = {"PostgreSQL binary `COPY`": copied, "polars-online `group=`": online}
    compare("10,000 interleaved streams, once full", full, peers)
    compare("the same, while they fill", ours, peers)


def postgres_copy_rate(database, names, batches):
    """The rows are laid out with numpy, so that Python does no work for each."""
    database.execute("CREATE TABLE samples (stream text, x float8, y float8)")
    size = len(names[0])
    rows = np.zeros(ROWS, f">i2,>i4,S{size},>i4,>f8,>i4,>f8")
    rows["f0"], rows["f1"], rows["f2"], rows["f3"], rows["f5"] = 3, size, names, 8, 8

    def copy():
        rows["f4"], rows["f6"] = next(batches)
        with database.cursor().copy("COPY samples FROM STDIN (FORMAT BINARY)") as stream:
            stream.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows.tobytes() + b"\xff\xff")

    speed = rate(copy, 100)
    check(database.execute("SELECT regr_slope(y, x) FROM samples").fetchone()[0], 2)
    return speed


def singles():
    from river import linear_model

    def add_each():
        for x, y in PAIRS:
            client.add("s", x, y)

    def learn_each():
        for x, y in PAIRS:
            model.learn_one({"x": x}, y)

    def send_each():
        for x, y in PAIRS:
            wire.socket.send(pack({"op": "add", "stream": "raw", "x": x, "y": y, "reply": False}))

    def pipeline_each():
        with server.pipeline(transaction=False) as pipeline:
            for x, y in PAIRS:
                pipeline.xadd("s", {"x": x, "y": y})
            pipeline.execute()

    model, pack = linear_model.LinearRegression(), msgpack.Packer().pack
    with running_daemon() as (daemon, client), Wire(daemon.endpoint) as wire:
        ours = rate(add_each, 100, client.flush)
        raw = rate(send_each, 10, lambda: wire.ask({"op": "add", "stream": "last", "y": 0}))
        check([client.fit("s").slope, client.fit("raw").slope])
    theirs = rate(learn_each, 10)
    check(model.weights["x"], tolerance=0.05)
    with valkey_server() as server:
        piped = server and rate(pipeline_each, 3)
        assert not server or server.xlen("s") == 18 * ROWS
    compare("one `add` for each sample", ours, {"river `learn_one`, in-process": theirs})
    compare("one raw message for each sample", raw, {"Valkey, pipelined": piped})


def fit():
    with running_daemon() as (_, client), bare_pyzmq() as socket, valkey_server() as server:
        client.add("s", np.tile(X, 100), np.tile(Y, 100))
        check(client.fit("s").slope)
        ours = seconds(lambda: client.fit("s"), 5000)
        peers = {"bare pyzmq echo": seconds(lambda: (socket.send(b"?" * 30), socket.recv()), 5000)}
        peers["Valkey Lua, slope only"] = None
        if server:
            server.eval(_LUA_ADD, 1, "s", np.column_stack([X, Y]).tobytes())
            slope = server.register_script(_LUA_SLOPE)
            check(float(slope(["s"])))
            peers["Valkey Lua, slope only"] = seconds(lambda: slope(["s"]), 5000)
    compare("`fit` after a million samples", ours, peers, time_text)


def fleet():
    import duckdb
    import pyarrow
    from chdb.session import Session

    names = [f"plant/sensor/{at:05}" for at in range(ROWS)]
    x = RNG.normal(size=(100, ROWS))
    y = 2 * x + 1 + RNG.normal(0, 0.1, x.shape)
    slopes = np.sort(((x - x.mean(0)) * y).mean(0) / x.var(0))
    with running_daemon() as (_, client):
        client.add(names * 100, x.ravel(), y.ravel())
        check(np.sort(client.fits()["slope"]), slopes)
        ours = seconds(client.fits, 30)
    rows = pyarrow.table({"stream": names * 100, "x": x.ravel(), "y": y.ravel()})
    duck = duckdb.connect()
    duck.from_arrow(rows).create("samples")
    query = "SELECT stream, regr_slope(y, x) slope, regr_intercept(y, x) FROM samples GROUP BY 1"
    check(np.sort(duck.execute(query).fetchnumpy()["slope"]), slopes)
    peers = {"DuckDB, in-process": seconds(lambda: duck.execute(query).fetchnumpy(), 30)}
    with Session() as house:
        house.query(
            "CREATE TABLE samples ENGINE = Memory AS SELECT toLowCardinality(stream) AS stream, "
            "x, y FROM Python(rows)"
        )
        query = (
            "SELECT stream, simpleLinearRegression(x, y).1 AS slope FROM samples GROUP BY stream"
        )
        check(np.sort(house.query(query, "ArrowTable")["slope"].to_numpy()), slopes)
        peers["chdb, in-process"] = seconds(lambda: house.query(query, "Arrow"), 30)
    compare("`fits`, 10,000 streams of 100", ours, peers, time_text)


if __name__ == "__main__":
    heading("work", "livefit", "peer", "its figure", "livefit's speed over the peer's")
    for benchmark in chosen([summary, one_stream, timed, interleaved, singles, fit, fleet]):
        benchmark()
