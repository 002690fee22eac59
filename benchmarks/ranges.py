"""The tests' simulations of errors, runs and robust fits, with many more trials."""

import numpy as np

import fit_trials as trials
from harness import heading, row, running_daemon


def relations(client):
    """Fits of y on x, where both x and the noise are correlated."""
    heading(
        "samples", "classic errors kept", "slope covered at correlation 0", "0.5", "0.9", "0.99"
    )
    for label, runs, count, options in (
        ("50", 2000, 50, {}),
        ("200", 2000, 200, {}),
        ("1,000", 2000, 1000, {}),
        ("100,000", 500, 100_000, {}),
        ("1,000 of five inputs", 2000, 1000, {"inputs": 5}),
        ("1,000 with `keep=0`", 2000, 1000, {"keep": 0}),
        ("2,000 with a half-life of 200", 2000, 2000, {"half_life": "200s"}),
        ("100,000 that share one time", 500, 100_000, {"step": 0}),
    ):
        covered, classic = np.transpose(
            [
                trials.relation_coverage(client, runs, count, correlation, **options)
                for correlation in (0, 0.5, 0.9, 0.99)
            ]
        )
        row(label, *(f"{share:.1%}" for share in (classic[0], *covered)))
    client.drop("related/*")
    print()


if __name__ == "__main__":
    with running_daemon() as (_, client):
        relations(client)
        heading(
            "samples",
            "correlation",
            "slope covered",
            "crossing covered",
            "classic: slope covered",
            "width over classic",
        )
        for count, runs in ((1000, 10_000), (100_000, 2000)):
            for correlation in (0, 0.9, 0.99):
                slope, crossing, width = trials.coverage(client, runs, count, correlation)
                classic, _, narrow = trials.coverage(
                    client, runs // 4, count, correlation, errors="classic"
                )
                row(
                    f"{count:,}",
                    correlation,
                    f"{slope:.1%}",
                    f"{crossing:.1%}",
                    f"{classic:.1%}",
                    f"{width / narrow:.2f}",
                )
        print()
        heading("simulation", "result")
        for periods in ((15, 40), (40, 400), (400, 2000), (2000, 50_000)):
            found = (
                trials.refills_found(client, 2000, *periods, correlation)
                for correlation in (0, 0.9)
            )
            row(
                "refills of 10σ found, every {:,} to {:,} samples, at correlation 0 and 0.9".format(
                    *periods
                ),
                ", ".join(f"{share:.1%}" for share in found),
            )
        for count in (100, 1000, 100_000):
            row(
                f"false jumps in {count:,} samples with correlation 0.9 and spikes",
                f"{trials.false_jumps(client, 2000, count):.2%}",
            )
        shifts = trials.robust_shifts(client, 5000, 1000)
        row(
            "robust slope with 5% gross errors, from the clean one: median, largest",
            f"{np.median(shifts):.2f}, {shifts.max():.2f} standard errors",
        )
        for half_life in (5, 20, 200):
            row(
                f"slope covered with a half-life of {half_life} samples, random x",
                f"{trials.forgetting_coverage(client, 5000, half_life):.1%}",
            )
        client.drop("trial/*")
        client.configure("trial/*", half_life="200s")
        for errors in ("classic", "blocks"):
            covered = (
                trials.coverage(client, 5000, 2000, correlation, errors=errors)[0]
                for correlation in (0, 0.9)
            )
            row(
                f"slope covered on a trend with a half-life of 200 samples, {errors}, at "
                "correlation 0 and 0.9",
                ", ".join(f"{share:.1%}" for share in covered),
            )
