import pytest
from feeding import Feed
from predicting import Predict

import livefitd
from livefitd.feeds.formats import chunks


@pytest.fixture(scope="package")
def feed_client():
    with livefitd.embedded() as client:
        yield client


@pytest.fixture
def feed(feed_client, tmp_path):
    feed_client.drop("*")
    return Feed(feed_client, tmp_path)


@pytest.fixture
def predict(feed):
    return Predict(feed)


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a small file cross many chunk boundaries."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 97)
