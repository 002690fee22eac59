"""Scores forecasts on real logs. The tests hold livefit to a bar, and the benchmark adds peers."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd


class Question(NamedTuple):
    source: str
    time: np.ndarray
    y: np.ndarray
    """The samples up to `asked`."""
    asked: float
    level: float
    reached: float


def questions(folder):
    asked = pd.read_csv(folder / "questions.csv", dtype={"series": str})
    for source, group in asked.groupby("source"):
        samples = pd.read_csv(folder / f"{source}.csv", dtype={"series": str})
        by_series = dict(iter(samples.groupby("series")))
        for row in group.itertuples():
            known = by_series[row.series].query("time <= @row.asked")
            time, y = known["time"].to_numpy(float), known["value"].to_numpy(float)
            yield Question(source, time, y, row.asked, row.level, row.reached)


def ask_livefit(client, question):
    """The earliest, expected and latest time."""
    client.drop("backtest")
    client.add("backtest", y=question.y, time=question.time)
    found = client.forecast("backtest").crossing(question.level)
    return found.low, found.at, found.high


def answers(asked, forecaster):
    """One row for each question, with times as multiples of the true time left."""
    rows = []
    for question in asked:
        left = question.reached - question.asked
        times = (
            math.nan if at is None else (at - question.asked) / left for at in forecaster(question)
        )
        rows.append((question.source, *times))
    table = pd.DataFrame(rows, columns=["source", "low", "at", "high"])
    table["miss"] = np.abs(np.log(table["at"].fillna(10).clip(0.1, 10)))
    table["late"] = ~(table["low"] <= 1)
    table["holds"] = ~table["late"] & ~(table["high"] < 1)
    table["open"] = table["high"].isna()
    return table


def scores(table):
    """A row for each source, and "all", in which every source counts alike."""
    by_source = table.groupby("source")[["miss", "holds", "late", "open"]].mean()
    by_source.loc["all"] = by_source.mean()
    by_source["miss"] = np.exp(by_source["miss"])
    earliest = table["low"].fillna(0)
    by_source["earliest"] = earliest.groupby(table["source"]).median()
    by_source.loc["all", "earliest"] = earliest.median()
    return by_source
