"""Asks the daemon what it holds, and compares that with the model."""

from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from math import fsum
from operator import attrgetter

from cores import code_of, columns_of
from exact import T, digits, exact_fit
from format_reader import read_export
from simulation.model import Row
from simulation.workload import CURSOR_KEYS, HALF_LIFE_SECONDS, NAMES

_DIGITS = 12
_FADED_DIGITS = 10
"""The reference's fading factors are rounded to float64, and so are the daemon's, differently."""
_time = attrgetter("time")


class Audit:
    def __init__(self, ask, events):
        """`ask` takes the fields of a query, and returns its reply."""
        self.ask, self.events = ask, events
        self._earlier_buckets = {}

    def bookkeeping(self, model):
        """All that can be asked without settling a stream."""
        status = self.ask(op="status")["status"]
        assert (status["streams"], status["cursors"]) == (len(model.streams), len(model.cursors))
        assert "internal" not in status["refused"]
        names = [name for folder in NAMES.values() for name in folder]
        for name, got in zip(
            names, self.ask(op="settings", streams=names)["settings"], strict=True
        ):
            assert model.settings(name).items() <= got.items()
        for key in CURSOR_KEYS:
            reply, value = self.ask(op="cursor", key=key), model.cursor_value("cursor", key)
            assert reply["value"] == value
            if value is not None:
                # A move may forget the streams that had been dropped before it.
                _, fed, fed_and_alive = model.cursors["cursor", key]
                dropped = fed - model.alive(fed)
                assert len(dropped & fed_and_alive) <= reply["dropped"] <= len(dropped)

    def everything(self, model):
        self.bookkeeping(model)
        assert columns_of(self.ask(op="streams"))["stream"] == model.matching("*")
        for name in model.streams:
            self.contents(model, name)
            self.fit_of_span(model, name, 0, 2 * T, must_answer=True)
            if "half_life" in model.settings(name):
                self.fit_of_all(model, name)

    def contents(self, model, name):
        """Every sample is a kept row, or is summed in the bucket that covers its time."""
        stream, keep = model.streams[name], model.settings(name)["keep"]
        rows, columns = sorted(stream.rows, key=_time), self._table("samples", name)
        inputs = [columns[each] for each in sorted(stream.inputs)]
        kept = [
            Row(time, tuple(x), y, weight)
            for time, y, weight, *x in zip(
                columns["time"], columns["y"], columns["weight"], *inputs, strict=True
            )
        ]
        assert len(kept) == min(keep, len(rows)) if stream.keeps_in_full else len(kept) <= keep
        folded, newest = rows[: len(rows) - len(kept)], rows[len(rows) - len(kept) :]
        if stream.merged:  # equal times from different sources have no order of arrival
            assert list(map(_time, kept)) == list(map(_time, newest))
            assert Counter(kept) <= Counter(rows)
            folded = sorted((Counter(rows) - Counter(kept)).elements())
            self._parts(stream, name)
        else:
            assert kept == newest
        self._buckets(stream, folded, self._table("history", name))
        fit = self.ask(op="fit", stream=name)["fit"]
        assert fit["n"] == len(rows)
        assert fit["skipped"] == sum(part.skipped for part in stream.parts.values())

    def fit_of_all(self, model, name):
        """With no span, a fit comes from the running totals, or from the fading sums."""
        fit, rows = self.ask(op="fit", stream=name)["fit"], model.streams[name].rows
        assert fit["n"] == len(rows)
        if rows and "half_life" in model.settings(name):
            newest = max(map(_time, rows))
            factors = [2 ** ((row.time - newest) / HALF_LIFE_SECONDS) for row in rows]
            effective = fsum(factors) ** 2 / fsum(factor**2 for factor in factors)
            assert digits(fit["n_effective"], effective) >= _DIGITS
            rows = [r._replace(weight=r.weight * f) for r, f in zip(rows, factors, strict=True)]
            self.events["exact fit: fading"] += self._compare(model, name, fit, rows, _FADED_DIGITS)
        else:
            self.events["exact fit: totals"] += self._compare(model, name, fit, rows, _DIGITS)

    def fit_of_span(self, model, name, start, end, must_answer=False):
        reply = self.ask(op="fit", stream=name, start=start, end=end)
        if not reply["ok"]:
            assert code_of(reply) == "span" and model.may_have_buckets(name) and not must_answer
            return
        fit = reply["fit"]
        inside = [row for row in model.streams[name].rows if start <= row.time < end]
        used = [row for row in inside if fit["n"] and fit["start"] <= row.time <= fit["end"]]
        assert fit["n"] == len(used) and len(inside) <= fit["n"] + fit["omitted"]
        assert not used or start <= fit["start"] <= fit["end"] < end
        assert not (must_answer and fit["omitted"])
        if self._compare(model, name, fit, used, _DIGITS):
            self.events.update(["exact fit: span", f"exact fit: {name.partition('/')[0]}"])
            self.events["exact fit: span that omits a bucket"] += fit["omitted"] > 0
            self.events["exact fit: spike"] += any(max((row.y, *row.x)) >= 1e12 for row in used)
            self.events["exact fit: weights"] += any(row.weight != 1 for row in used)
            self.events["exact fit: merged"] += model.streams[name].merged

    def _compare(self, model, name, fit, rows, least_digits):
        """Returns whether the rows determine a fit."""
        inputs, degree = model.streams[name].inputs, model.settings(name).get("degree", 1)
        columns = [[row.x[sorted(inputs).index(each)] for row in rows] for each in inputs]
        y, weights = [row.y for row in rows], [row.weight for row in rows]
        truth = exact_fit(columns or [list(map(_time, rows))], y, weights, degree=degree)
        if truth is None:
            assert fit["slope"] is None and fit["status"] != "ok"
            return False
        for (term, value), exact in zip(fit["coef"].items(), truth.coef, strict=True):
            if term == "intercept" and value == 0:  # as docs/numerics.md allows, below rounding
                assert abs(exact) <= 2**-96 * max(map(abs, y)), name
            else:
                assert digits(value, exact) >= least_digits, (name, term)
        if len(truth.coef) == 2:
            assert [fit["intercept"], fit["slope"]] == list(fit["coef"].values())
        return True

    def _parts(self, stream, name):
        """Only an export shows each source's samples apart."""
        states = [state for *_, state in read_export(self.ask(op="export", pattern=name)["data"])]
        sizes = [len(state.rows) + sum(each.count for each in state.buckets) for state in states]
        assert sorted(sizes) == sorted(len(part.rows) for part in stream.parts.values())

    def _buckets(self, stream, folded, history):
        fields = (history[field] for field in ("n", "start", "end", "weight", "y"))
        done = 0
        for n, start, end, weight, mean in zip(*fields, strict=True):
            rows, done = folded[done : done + n], done + n
            assert (len(rows), rows[0].time, rows[-1].time) == (n, start, end)
            assert weight == sum(row.weight for row in rows)
            error = mean - fsum(row.weight * row.y for row in rows) / weight
            assert abs(error) <= 1e-12 * max(abs(row.y) for row in rows)
            assert stream.merged or end - start <= (stream.clock - end) / 20
        assert done == len(folded)
        starts, ends = history["start"], history["end"]
        assert all(end < start for end, start in zip(ends, starts[1:], strict=False))
        self.events["rows folded"] += bool(starts)
        if stream.keeps_in_full:
            earlier = self._earlier_buckets.get(stream.identity, [])
            homes = [bisect_left(ends, time) for time in earlier]
            self.events["buckets joined"] += any(a == b < len(ends) for a, b in pairwise(homes))
            self._earlier_buckets[stream.identity] = starts

    def _table(self, op, name):
        return columns_of(self.ask(op=op, stream=name))
