"""A real Mosquitto on loopback."""

import getpass
import os
import shutil
import subprocess

import pytest
from paho.mqtt import publish

from daemons import eventually, free_port


def program(name):
    if not (path := shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self._folder = free_port(), folder
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlog_type all\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )

    @property
    def log(self):
        return (self._folder / "mosquitto.log").read_text()

    def publish(self, topic, *payloads, retain=False, **options):
        messages = [(topic, payload, 1, retain) for payload in payloads]
        publish.multiple(messages, "127.0.0.1", self.port, **options)

    def __enter__(self):
        command = [program("mosquitto"), "-c", self._folder / "mosquitto.conf"]
        with (self._folder / "mosquitto.log").open("w") as log:
            self._process = subprocess.Popen(command, stderr=log)
        eventually(lambda: "running" in self.log or self._process.poll() is not None)
        assert self._process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
