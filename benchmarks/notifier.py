"""What an idle `livefit alert` costs with its defaults, and what it costs the daemon."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np

from daemons import LIVEFIT, free_port
from harness import heading, resident_bytes, row, running_daemon, scratch_folder, written_bytes

SECONDS = 30


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(streams, floor):
    with running_daemon() as (daemon, client), scratch_folder() as folder:
        rng, names = np.random.default_rng(0), [f"tank/{number}" for number in range(streams)]
        client.configure("tank/*", floor=floor)
        for hour in range(24):
            levels = 100 - hour + rng.normal(0, 0.1, streams)
            client.add(names, y=levels, time=time.time() - 3600 * (23 - hour))
        client.flush()
        state = client.check("tank/*")["state"][0]
        command = [*LIVEFIT, "alert", "tank/*", "--endpoint", daemon.endpoint]
        command += ["--state-dir", folder]
        if state == "ok":  # nothing is sent, but Apprise is loaded
            command += ["--to", f"json://127.0.0.1:{free_port()}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as alert:
            alert.stderr.readline()
            time.sleep(2)
            pids = alert.pid, daemon.process.pid
            before, written = list(map(cpu_seconds, pids)), written_bytes(alert.pid)
            time.sleep(SECONDS)
            shares = (np.array(list(map(cpu_seconds, pids))) - before) / SECONDS
            memory, written = resident_bytes(alert.pid), written_bytes(alert.pid) - written
            alert.terminate()
        cpu = (f"{share:.2%}" for share in shares)
        row(f"{streams:,}, all {state}", *cpu, f"{memory / 1e6:.0f} MB", f"{written:,} B")


if __name__ == "__main__":
    heading("streams", "notifier's CPU", "daemon's CPU", "notifier's memory", "it writes")
    for streams, floor in ((10, 10), (10_000, 10), (10_000, 200)):
        measure(streams, floor)
