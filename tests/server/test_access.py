import signal
import stat

import pytest

import livefit
from daemons import Daemon, eventually, run
from livefitd.server.keys import generate
from livefitd.server.listener import claim


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secured")


@pytest.fixture(scope="module")
def secured(folder):
    for name, role in (
        ("read", "read"),
        ("write", "write"),
        ("admin", "admin"),
        ("leaver", "admin"),
        ("stranger", "admin"),
    ):
        generate(folder / "keys", name, role, folder / name)
    (folder / "keys/stranger.client").unlink()
    with Daemon(folder, "--keys", folder / "keys") as daemon:
        yield daemon


def allowed(call):
    try:
        call()
    except livefit.Denied:
        return False
    return True


@pytest.mark.parametrize(("role", "rights"), [("read", 1), ("write", 2), ("admin", 5)])
def test_each_role_includes_the_ones_below(secured, folder, role, rights):
    with secured.client(key=folder / role) as client:
        calls = [
            client.fits,
            lambda: (client.add("s", 1, 1), client.flush()),
            lambda: client.configure("s", keep=2000),
            lambda: client.merge(client.export(), replace=True),
            lambda: client.drop("*"),
        ]
        assert [allowed(call) for call in calls] == [True] * rights + [False] * (5 - rights)
        assert client.status()["healthy"]


@pytest.mark.parametrize("key", ["stranger", None])
def test_an_unknown_or_absent_key_is_denied(secured, folder, key):
    with (
        pytest.raises(livefit.Denied, match="1 samples are unconfirmed"),
        secured.client(key=key and folder / key, timeout=1) as client,
    ):
        assert not allowed(client.status) and not allowed(client.connect)
        client.add("intruder", 1, 1)
        assert not allowed(client.flush)


def test_sighup_revokes_an_open_connection_and_admits_a_new_key(secured, folder):
    with secured.client(key=folder / "leaver") as leaver:
        assert allowed(leaver.status)
        (folder / "keys/leaver.client").unlink()
        made = run("keygen", "joiner", "--role", "read", "--keys", "keys", cwd=folder)
        assert (
            made.returncode == 0 and stat.S_IMODE((folder / "joiner.key").stat().st_mode) == 0o600
        )
        reloads = secured.log.count("keys are admitted")
        secured.process.send_signal(signal.SIGHUP)
        eventually(lambda: secured.log.count("keys are admitted") > reloads)
        assert not allowed(leaver.status) and not allowed(lambda: leaver.drop("*"))
    with secured.client(key=folder / "joiner.key") as joiner:
        assert allowed(joiner.status)


def test_a_producer_belongs_to_its_key(secured, folder):
    with (
        secured.client(key=folder / "write") as owner,
        secured.client(key=folder / "admin") as other,
    ):
        owner.add("mine", 1, 1)
        owner.flush()
        other._outbox.session.producer = owner._outbox.session.producer
        other.add("mine", 2, 2)
        assert (
            other.flush().added == 1
            and other._outbox.session.producer != owner._outbox.session.producer
        )


def test_keygen_overwrites_nothing(secured, folder):
    with pytest.raises(livefit.Refused, match="already exists"):
        generate(folder / "keys", "read", "admin", folder / "again")
    with pytest.raises(livefit.BadRequest):
        generate(folder / "keys", "../up", "admin", folder / "again")


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "127.0.0.1.example"])
def test_any_other_address_needs_keys(host):
    with pytest.raises(livefit.Refused, match="keygen"), claim(f"tcp://{host}:7470", False):
        pass


def test_an_ipc_path_is_never_stolen(client, tmp_path):
    (tmp_path / "notes").write_text("precious")
    for endpoint in (client.endpoint, f"ipc://{tmp_path}/notes"):
        result = run("serve", "--endpoint", endpoint, "--data-dir", tmp_path / "data")
        assert result.returncode == 1 and "Traceback" not in result.stderr
    assert (tmp_path / "notes").read_text() == "precious" and client.status()["healthy"]
