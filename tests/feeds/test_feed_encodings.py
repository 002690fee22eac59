"""Text in any encoding gives the same rows, however its bytes are cut."""

import pytest
from feeding import XY, skips

from livefitd.feeds.formats import chunks
from livefitd.feeds.sources.packets import UNDECODABLE, from_text

MARKED = ["utf-8", "utf-16-le", "utf-16-be"]
TEXT = "k,x,y\r\n°,1,2\r\n°,2,4\r\n"
KEYED = (*XY, "--stream", "{k}")


@pytest.mark.parametrize("encoding", MARKED)
@pytest.mark.parametrize("args", [[], ["--encoding", "cp1252"]])
def test_a_byte_order_mark_decides(feed, monkeypatch, encoding, args):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1)
    content = ("\ufeff" + TEXT).encode(encoding)
    feed(content, *KEYED, *args)
    feed(None, *KEYED, *args, stdin=content)
    assert sorted(feed.column("y", "°")) == [2, 2, 4, 4]


@pytest.mark.parametrize(
    "encoding",
    ["cp932", "latin-1", "cp437", "cp037", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-7"],
)
def test_pythons_names_of_encodings_work(feed, encoding):
    feed(TEXT.encode(encoding), *KEYED, "--encoding", encoding)
    assert feed.column("y", "°") == [2, 4]


def test_undecodable_bytes_reach_no_name_or_number(feed):
    summary = feed(b"k,x,y\na,1,2\n\xb0,2,4\na,3,6\xb0\n", *KEYED)
    assert skips(summary) == {"bad_name": [3], "not_a_number": [4]}
    assert "line 3" in summary["notes"][0] and "--encoding" in summary["notes"][0]


@pytest.mark.skipif("sys.platform != 'linux'", reason="only Linux tells who is writing")
@pytest.mark.parametrize("encoding", MARKED)
def test_a_file_that_grows_by_the_byte_gives_each_row_once(feed, encoding):
    with feed.path.open("wb", buffering=0) as logger:
        logger.write("\ufeffx,y,note\n0,0,\n".encode(encoding))
        # In UTF-16, the note holds the byte of a newline.
        for byte in "1,25,\u0a0a\r\n2,5,\n".encode(encoding):
            logger.write(bytes([byte]))
            assert not feed(None, *XY)["skipped"]
    assert feed.points() == [(0, 0), (1, 25), (2, 5)]


def test_a_row_written_after_a_power_cuts_padding_is_not_lost(feed):
    feed("x,y\n1,2\n\0\0", *XY)
    feed("x,y\n1,2\n\0\0002,4\n", *XY)
    assert feed.points() == [(1, 2), (2, 4)]


def test_a_payload_is_decoded_by_its_mark_or_not_at_all():
    assert from_text('{"y": 1}'.encode("utf-16")) == {"y": 1}
    assert from_text("21,5".encode("utf-8-sig")) == "21,5"
    assert from_text(b"21\xb0") is from_text(b'{"k": "\xb0"}') is UNDECODABLE
