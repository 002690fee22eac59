"""Forecasts: a backtest on real logs beside two peers, the simulations, and their speed."""

import functools
import os
from pathlib import Path

import numpy as np
from statsforecast.models import AutoETS

import backtest
import forecast_trials as trials
from exact import T
from harness import chosen, heading, new_level, row, running_daemon, seconds, time_text

GRID_POINTS = 100
FARTHEST_STEPS = 5000
WINDOWS = {"an hour": 3600, "a day": 86_400, "a week": 7 * 86_400}


def _first_time(times, path, level, sign):
    arrived = sign * (path - level) >= 0
    return times[arrived.argmax()] if arrived.any() else None


def auto_ets(client, question):
    """On an even grid over the run that livefit finds, since it has no way to find one."""
    backtest.ask_livefit(client, question)
    since = min(client.forecast("backtest").since, question.time[-7:][0])
    grid, step = np.linspace(
        since, question.time[-1], min((question.time >= since).sum(), GRID_POINTS), retstep=True
    )
    made = AutoETS().forecast(
        np.interp(grid, question.time, question.y), FARTHEST_STEPS, level=[95]
    )
    sign, times = (
        np.sign(question.level - question.y[-1]),
        grid[-1] + step * np.arange(1, FARTHEST_STEPS + 1),
    )
    paths = [made["hi-95"], made["mean"], made["lo-95"]][:: 1 if sign > 0 else -1]
    return [_first_time(times, path, question.level, sign) for path in paths]


def window_line(window, question):
    """As Prometheus's predict_linear, but never on fewer than three samples."""
    count = max((question.time > question.asked - window).sum(), 3)
    slope, height = np.polyfit(question.time[-count:] - question.asked, question.y[-count:], 1)
    left = (question.level - height) / slope if slope else -1
    return None, question.asked + left if left > 0 else None, None


def _score_row(name, score, has_range=True):
    shares = [f"{score[column]:.1%}" for column in ("holds", "late", "open")]
    row(
        name,
        f"{score['miss']:.2f}×",
        *([*shares, f"{score['earliest']:.2f}"] if has_range else [""] * 4),
    )


def real_logs(client):
    if not (folder := os.environ.get("LIVEFIT_REFERENCE_DATA")):
        print("the backtest needs LIVEFIT_REFERENCE_DATA")
        return
    asked = list(backtest.questions(Path(folder) / "runs"))

    def scores(forecaster, argument):
        return backtest.scores(backtest.answers(asked, functools.partial(forecaster, argument)))

    heading("forecast", "typical miss", "range holds", "too late", "no latest time", "earliest")
    for source, score in scores(backtest.ask_livefit, client).iterrows():
        _score_row(f"livefit, {source}", score)
    _score_row("AutoETS, told where the run starts", scores(auto_ets, client).loc["all"])
    for name, window in WINDOWS.items():
        _score_row(f"a line through {name}", scores(window_line, window).loc["all"], False)


def simulations(client):
    heading("simulation", "range holds", "median half-width over the time left")
    for kind in trials.KINDS:
        holds, width = trials.coverage(client, kind, 5000)
        row(kind, f"{holds:.1%}", f"{width:.1%}")
    print(f"\nlevel series that ever alarm, of 5,000: {trials.false_alarms(client, 5000):.2%}")


def speed(client):
    rng, hours, count = np.random.default_rng(0), np.arange(100), 10_000
    names = [f"fleet/{at}" for at in range(count)]
    heading("work", "livefit", "beside", "ratio")
    for kind, swing in (("a line", 0), ("a daily cycle", 2)):
        client.drop("*")
        y = 80 - np.outer(hours, rng.uniform(0.1, 0.5, count)) + rng.normal(0, 0.3, (100, count))
        y += swing * np.sin(2 * np.pi * hours / 24)[:, None]
        client.add(names * 100, y=y.ravel(), time=np.repeat(T + 3600 * hours, count))
        assert set(client.fits(crossing=10, end="latest")["state"]) == {"approaching"}
        ours = (
            seconds(lambda: client.fits(crossing=10, sort="crossing", level=new_level()), 7) / count
        )
        peer = (
            seconds(lambda y=y: [AutoETS().forecast(each, 100, level=[95]) for each in y.T[:50]])
            / 50
        )
        work = f"each of 10,000 forecasts from 100 points, {kind}"
        row(work, time_text(ours), f"AutoETS: {time_text(peer)}", f"1/{peer / ours:.0f}")
    for kind, keep in (("in buckets", None), ("as rows", 1_000_000)):
        client.drop("*")
        client.configure("year", keep=keep)
        days = np.arange(365 * 1440) / 1440
        y = rng.normal(1000 - 2 * days + 2 * np.sin(2 * np.pi * days), 0.2)
        client.add("year", y=y, time=T + 86_400 * days)
        ours = seconds(lambda: client.forecast("year").crossing(10), 200)
        plain = seconds(lambda: client.fit("year"), 200)
        work = f"a forecast and its crossing from a year by the minute, {kind}"
        row(work, time_text(ours), f"`fit`: {time_text(plain)}", f"{ours / plain:.2f}×")


if __name__ == "__main__":
    with running_daemon() as (_, client):
        for benchmark in chosen([real_logs, simulations, speed]):
            benchmark(client)
            print()
