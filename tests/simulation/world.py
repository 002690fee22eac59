"""Real sessions, a core and SQLite, joined by a network that loses, repeats and reorders."""

import random
from collections import Counter

import msgpack

from cores import ask, code_of
from livefit.delivery.session import Session
from simulation.audit import Audit
from simulation.machine import Machine
from simulation.model import NOW
from simulation.workload import Workload

_FAULTY_STEPS = 2500
_MOST_STEPS = 100_000
_STEPS_PER_SECOND = 50


class Link:
    """One direction of the network."""

    def __init__(self, rng, events):
        self.rng, self.events, self.queue = rng, events, []

    def deliver(self, faulty):
        for _ in range(min(len(self.queue), 4)):
            overtakes = len(self.queue) > 2 and faulty and self._befalls("reordered", 0.12)
            message = self.queue.pop(self.rng.randint(1, 2) if overtakes else 0)
            if faulty and self._befalls("repeated", 0.1):
                self.queue.append(message)
            if not (faulty and self._befalls("lost", 0.1)):
                yield message

    def _befalls(self, fault, chance):
        self.events[f"message {fault}"] += (happens := self.rng.random() < chance)
        return happens


class World:
    def __init__(self, path, seed):
        self.rng, self.events, self.step = random.Random(seed), Counter(), 0
        rng, events = self.rng, self.events
        self.machine = Machine(path, rng, events, self.now)
        self.workload = Workload(rng, events, self.now)
        self.audit = Audit(lambda **query: ask(self.machine.core, query, self.now), events)
        self.requests, self.replies = Link(rng, events), Link(rng, events)
        self.sessions = [Session() for _ in range(3)]
        self.queued = {session: {} for session in self.sessions}
        """For each session, by message id: the change, and the session's own record of it."""

    @property
    def seconds(self):
        return self.step / _STEPS_PER_SECOND

    @property
    def now(self):
        return NOW * 10**9 + self.step * 10**9 // _STEPS_PER_SECOND

    def run(self):
        """Returns how often each thing happened."""
        for change in self.workload.first_settings():
            reply = ask(self.machine.core, change.request, self.now)
            change.follow(self.machine.model, change.request, reply)
        self._commit_all()
        while self.step < _FAULTY_STEPS:
            self._make_work()
            self._turn(faulty=True)
            self._interfere()
        while self.requests.queue or any(session.held for session in self.sessions):
            assert self.step < _MOST_STEPS, "the clients never finished"
            self._turn(faulty=False)
        self.machine.crash(self.now)
        self._check_each_change_was_made_once()
        self.audit.everything(self.machine.model)
        self.machine.store.close()
        return self.events

    def _commit_all(self):
        while self.machine.number_on_disk < self.machine.core.number:
            self.machine.step_commit(self.now, may_tear=False)

    def _make_work(self):
        if self.rng.random() < 0.12:
            session = self.rng.choice(self.sessions)
            change = self.workload.change(self.machine.model, self.now)
            held = session.queue(change.request, 100, 1, True)
            self.queued[session][held.order] = change, held
        if self.rng.random() < 0.04:
            singles = [self.workload.single() for _ in range(self.rng.randint(1, 6))]
            self.requests.queue += [(None, single.request, single) for single in singles]

    def _turn(self, faulty):
        self.step += 1
        session = self.rng.choice(self.sessions)

        def send(message):
            change, _ = self.queued[session].get(message["id"], (None, None))
            self.requests.queue.append((session, message, change))
            return True

        session.transmit(send, self.seconds)
        for delivery in self.requests.deliver(faulty):
            self._serve(*delivery)
        self.machine.core.finish(self.now)
        if self.rng.random() < 0.3:
            self.machine.step_commit(self.now, may_tear=faulty)
        self.replies.queue += self.machine.take_replies()
        for receiver, reply in self.replies.deliver(faulty):
            receiver.receive(reply, self.seconds)

    def _serve(self, sender, message, change):
        """The model, not the reply, decides whether a numbered change is the next one."""
        reply, model = (
            self.machine.handle(sender, msgpack.packb(message), self.now),
            self.machine.model,
        )
        if message["op"] == "hello":
            model.replies[reply["producer"]] = ()
        elif sender is None:
            self._follow(change, reply)
        elif message["seq"] > len(earlier := model.replies[message["producer"]]) + 1:
            assert code_of(reply) == "out_of_order"
        elif message["seq"] > len(earlier):
            self._follow(change, reply)
            model.replies[message["producer"]] = (*earlier, reply)
        elif reply.get("duplicate"):  # the daemon may forget a reply that the client has had
            assert message["id"] not in sender.held
        else:
            assert reply == earlier[message["seq"] - 1]
            self.events["reply repeated"] += 1

    def _follow(self, change, reply):
        machine, op = self.machine, change.request["op"]
        outcome = "no reply" if reply is None else code_of(reply)
        self.events[f"{op}: {outcome}"] += 1
        self.events[f"{op} meets deferred work"] += outcome == "ok" and machine.deferred(
            change.names
        )
        change.follow(machine.model, change.request, reply)
        if op != "add":
            machine.unread -= set(change.names)
        elif reply is None or reply.get("added"):
            machine.unread |= set(change.names)

    def _interfere(self):
        """A query settles its stream, so queries are rare, and each reads only one."""
        rng, machine = self.rng, self.machine
        if rng.random() < 0.01:
            machine.crash(self.now)
            self.audit.bookkeeping(machine.model)
        if rng.random() < 0.025 and (model := machine.model).streams:
            name = rng.choice(model.matching("*"))
            self.events["query meets deferred work"] += machine.deferred([name])
            machine.unread.discard(name)
            if (chance := rng.random()) < 0.1:
                self.audit.fit_of_all(model, name)
            elif chance < 0.5:
                self.audit.fit_of_span(model, name, *self.workload.span())
            self.audit.contents(model, name)

    def _check_each_change_was_made_once(self):
        """In the order of queueing, and with the outcome that its client was told."""
        for session, queued in self.queued.items():
            replies = self.machine.model.replies[session.producer]
            assert [reply["id"] for reply in replies] == list(queued)
            for reply, (_, held) in zip(replies, queued.values(), strict=True):
                assert held.reply == reply if reply["ok"] else held.error.code == code_of(reply)
