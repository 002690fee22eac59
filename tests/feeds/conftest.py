import pytest
from feeding import Feed

import livefitd
from livefitd.feeds.formats import blocks


@pytest.fixture(scope="package")
def feed_client():
    with livefitd.embedded() as client:
        yield client


@pytest.fixture
def feed(feed_client, tmp_path):
    feed_client.drop("*")
    return Feed(feed_client, tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file cross many block boundaries."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 97)
