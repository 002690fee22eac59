"""Who hears of a refusal, and what it says."""

import asyncio
import os
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import livefit
from daemons import eventually, free_port
from livefit.delivery.session import Session


def test_a_partly_stored_add_says_how_much_was_stored(client):
    client.add("trend", y=1.0)
    client.flush()
    names = ["trend"] * 50_000 + ["s"] * 100_000
    client.add(names, np.zeros(len(names)), np.zeros(len(names)))
    with pytest.raises(livefit.Refused, match="100,000 were stored"):
        client.flush()


def test_a_change_that_timed_out_unsent_is_given_up():
    with livefit.Client(f"tcp://127.0.0.1:{free_port()}", timeout=0.05) as late:
        with pytest.raises(livefit.Timeout, match="drop was not sent, and will not happen"):
            late.drop("s")
        assert not late._outbox.session.held


def test_a_withdrawn_change_that_was_sent_is_not_sent_again():
    session, sent = Session(), []
    session.producer = b"p"
    drop = session.queue({"op": "drop", "pattern": "s"}, 1, 0, True)
    session.transmit(lambda message: not sent.append(message), 0)
    assert not session.withdraw(drop)
    session.transmit(lambda message: not sent.append(message), 10)
    assert [(message["op"], message["seq"]) for message in sent] == [("drop", 1), ("add", 1)]


def test_a_lost_drop_says_that_it_may_happen_and_later_changes_go_on(client, monkeypatch):
    client.add("s", 1, 1)
    client.flush()
    with monkeypatch.context() as patch:
        patch.setattr("livefit.delivery.socket.Socket.send", lambda *_: True)
        patch.setattr(client._connection, "timeout", 0.05)
        with pytest.raises(livefit.Timeout, match="may have happened"):
            client.drop("s")
    client.add("s", 2, 2)
    assert client.fit("s").n == 2


def test_each_thread_hears_its_own_refusals(client):
    def work(number):
        for _ in range(3):
            client.add("trend" if number % 2 else "s", 1.0, 1.0)
        together.wait()
        try:
            if number % 2:
                together.wait()  # the innocent flush first
            client.flush()
        except livefit.Refused:
            return True
        finally:
            if not number % 2:
                together.wait()
        return False

    client.add("trend", y=1.0)
    client.flush()
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [False, True, False, True]
    client.flush()


def test_the_refusal_of_a_thread_that_never_asks_is_not_lost(client):
    client.add("trend", y=1.0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.add, "trend", 1.0, 1.0).result()
        client.flush()
    with pytest.raises(livefit.Refused, match="its inputs"):
        client.flush()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.add, "trend", 1.0, 1.0).result()
        with pytest.raises(livefit.Refused, match="its inputs"):
            client.close()


def test_each_task_hears_its_own_refusals(client):
    async def work(shared, stream):
        await shared.add(stream, 1.0, 1.0)
        await asyncio.wait_for(shared.flush(), 30)

    async def main():
        async with livefit.AsyncClient(client.endpoint) as shared:
            tasks = [work(shared, stream) for stream in ("a", "trend", "b", "trend")]
            return await asyncio.gather(*tasks, return_exceptions=True)

    client.add("trend", y=1.0)
    client.flush()
    assert list(map(type, asyncio.run(main()))) == [type(None), livefit.Refused] * 2


def test_an_add_only_client_logs_a_refusal_and_still_raises_it(client, caplog):
    client.add("trend", y=1.0)
    client.add("trend", 1.0, 1.0)
    eventually(lambda: "refused 1 sample for 'trend'" in caplog.text)
    with pytest.raises(livefit.Refused):
        client.flush()


@pytest.mark.parametrize(
    ("stream", "y", "skipped"), [("s", 1.0, 1), ("s", [1, 2], 2), (["s", "t", "s"], [1, 2, 3], 3)]
)
def test_a_first_reading_without_x_makes_no_trend(client, stream, y, skipped):
    client.add(stream, None, y)
    client.add("s", 1.0, 1.0)
    client.add("s", None, y)
    assert client.flush().reasons == {"missing": skipped + np.size(y)}
    assert [(row["stream"], row["inputs"], row["n"]) for row in client.streams()] == [
        ("s", ["x"], 1)
    ]


@pytest.mark.parametrize(
    ("folder_mode", "socket_mode", "cause"),
    [(0o755, 0, "may not write to the socket"), (0, 0o777, "may not enter a folder")],
)
def test_a_user_without_permission_on_the_socket_is_told_so(folder_mode, socket_mode, cause):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/socket")
        os.chmod(path, socket_mode)
        os.chmod(folder, folder_mode)
        is_root = os.geteuid() == 0
        try:
            if is_root:  # whom no permission stops
                os.seteuid(65534)
            with pytest.raises(livefit.Denied, match=f"permission denied: this user {cause}"):
                livefit.Client(f"ipc://{path}", timeout=0.05).status()
        finally:
            if is_root:
                os.seteuid(0)
            os.chmod(folder, 0o700)
