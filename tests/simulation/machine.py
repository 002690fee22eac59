"""The daemon's steps, any of which a crash may come before."""

import sqlite3

from cores import LOG_RECORD, STREAM_RECORD, new_core, over_the_wire
from livefitd.server.roles import LOCAL
from livefitd.storage import store
from livefitd.storage.reader import reading
from livefitd.storage.recent import recent_path
from simulation.model import Model


class Machine:
    """A core with its store, and a model of each. A crash puts both back to what is on disk.

    A commit is "cut" from memory, then "written", or "torn" halfway; and then it is acknowledged,
    which leaves the machine "idle".
    """

    def __init__(self, path, rng, events, now):
        self.path, self.rng, self.events = path, rng, events
        self.on_disk, self.number_on_disk = Model(events), 0
        self.unread = set()
        """Streams that have had samples since anything last made the daemon settle them."""
        store.create(path)
        self._boot(now)

    def handle(self, sender, data, now):
        """Returns the reply at once, for the model. The sender gets it from `take_replies`."""
        reply, needs, _ = self.core.handle(data, LOCAL, now)
        if (reply := over_the_wire(reply)) is not None:
            self._waiting.append((needs, sender, reply))
        return reply

    def take_replies(self):
        ready = [item[1:] for item in self._waiting if item[0] <= self._acknowledged]
        self._waiting = [item for item in self._waiting if item[0] > self._acknowledged]
        return ready

    def deferred(self, names):
        """Whether one of these streams has rows to sort and fold, and buckets to coarsen."""
        unread = self.unread & self.model.streams.keys() & set(names)
        return any(map(self.model.may_have_buckets, unread))

    def step_commit(self, now, may_tear):
        if self.stage == "idle":
            self._commit, self._committed_model = self.core.commit(), self.model.copy()
            self.stage = "cut"
            records = self._commit.records
            self.unread -= {v[0] for kind, _, v in records if kind == STREAM_RECORD and v}
        elif self.stage == "cut":
            self._write(now, may_tear and self.rng.random() < 0.08)
        else:
            self._acknowledged, self.stage = self._commit.number, "idle"

    def crash(self, now):
        self.events[f"crash when {self.stage}"] += 1
        self.events["crash meets deferred work"] += self.deferred(self.model.streams)
        self.store.close()
        self._boot(now)

    def _write(self, now, tear):
        recent = recent_path(self.path)
        before = recent.read_bytes() if tear and recent.exists() else b""
        if tear:
            # SQLite calls this between its instructions, and stops when it returns True.
            instructions = iter(range(self.rng.randrange(400)))
            self.store.connection.set_progress_handler(lambda: next(instructions, -1) < 0, 1)
        try:
            self.store.write(self._commit)
        except sqlite3.OperationalError:
            assert tear
        else:
            self.store.connection.set_progress_handler(None, 1)
            if not (tear and self._tear_append(recent, before)):
                self.stage = "written"
                self._note_written()
                self.events["log trimmed"] += bool(self._commit.trim_log)
                return
        self.stage = "torn"
        self.crash(now)

    def _tear_append(self, recent, before):
        """If the commit went to the file of recent ones, undo some of what it wrote there."""
        after = recent.read_bytes()
        changed = [at for at in range(len(after)) if after[at : at + 1] != before[at : at + 1]]
        if changed:
            # Not by `rng`, whose draws would then depend on the store's random salt.
            cut = changed[self._commit.number * 37 % len(changed)]
            recent.write_bytes(after[:cut] + before[cut:])
        return bool(changed)

    def _note_written(self):
        self.on_disk, self.number_on_disk = self._committed_model, self._commit.number

    def _boot(self, now):
        self.core = new_core(now, self.path)
        if self.core.number != self.number_on_disk:  # it was torn after its last write
            assert (self.stage, self.core.number) == ("torn", self._commit.number)
            self._note_written()
        with reading(self.path) as reader:
            self.events["log replayed"] += bool(list(reader.read(LOG_RECORD)))
        self.store = store.Store(self.path)
        self.store.connection.execute("PRAGMA synchronous = OFF")  # no real power is cut
        self.model, self.unread = self.on_disk.copy(), set()
        self.stage, self._acknowledged, self._waiting = "idle", self.core.number, []
