"""Line protocol in files and pipes, and rows that have no time."""

import json

import pytest
from click.testing import CliRunner
from feeding import skips

from line_fuzzing import fuzz_lines
from livefitd.cli.main import main
from livefitd.feeds import feeder

T = 1_700_000_000
NS = "000000000"


def unmapped(feed, text, *args):
    feed.write(text)
    command = ["feed", str(feed.path), "--format", "influx", "--endpoint", feed.client.endpoint]
    return json.loads(CliRunner().invoke(main, [*command, *args, "--json"]).stdout)


def test_random_and_damaged_lines_are_read_as_a_slow_parser_reads_them():
    sound, malformed = fuzz_lines(5000)
    assert sound > 2000 and malformed > 1000


@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize("time", [(), ("--time", "time")])
def test_the_timestamps_are_used_unasked(feed, reference_data, is_piped, time):
    text = (reference_data / "small" / "influx.lp").read_text()
    mapping = "--stream", "d/{id}", "--y", "level", *time
    fit = (feed(None, *mapping, stdin=text) if is_piped else feed(text, *mapping))["fit"]
    assert (fit["stream"], fit["n"], fit["slope"] * 60) == ("d/a", 4, pytest.approx(-1))


@pytest.mark.parametrize("zeros", ["", "000", "000000", NS])
def test_a_timestamps_size_shows_its_unit(feed, zeros):
    feed(f"m v=1 {T}{zeros}\r\nm v=2 {T + 1}{zeros}", "--y", "v")
    assert feed.column("time") == [T, T + 1]


def test_small_timestamps_need_their_unit_and_a_file_invents_none(feed):
    assert "--time-unit" in feed.refusal("m v=1 5\nm v=2 6\n", "--y", "v")
    summary = feed("m v=1 5\nm v=9\nm v=2 6\n", "--y", "v", "--time", "time", "--time-unit", "s")
    assert feed.column("time") == [5, 6] and skips(summary) == {"no_time": [2]}


def test_every_kind_of_value_and_name_can_be_mapped(feed, small_chunks):
    story = 'a \\"long\\" one,\n' * 20
    text = (
        "# a comment\n\n"
        f'my\\ rig,Site=a\\,b on=t,load\\=kg=1i,y=-1.5e1,note="{story}" {T}\n'
        f'my\\ rig,Site=a\\,b y="7",load\\=kg=2u,on=FALSE,y=2 {T}\n'
        f"my\\ rig,Site=a\\,b y=3,on=true,load\\=kg={2**53 + 1}i {T}\n"
        f'my\\ rig,Site=a\\,b y="open,on=true {T}\n'
        f"my\\ rig,Site=a\\,b,Site=c y=3,on=t,load\\=kg=1 {T}\n"
        f"other z=1 {T}\n"
    )
    mapping = "--stream", "{measurement}/{site}", "--x", "on", "--x", "load=kg", "--y", "y"
    summary = feed(text, *mapping, "--format", "influx")
    rows = [(r["on"], r["load=kg"], r["y"]) for r in feed.client.samples("my rig/a,b")]
    assert rows == [(1, 1, -15), (0, 2, 2)]
    assert skips(summary) == {"inexact": [25], "malformed": [26, 27]}
    assert summary["ignored"]["without 'y'"]["lines"] == [28]


def test_a_misspelt_field_is_answered_with_those_that_there_are(feed):
    assert "'level'" in feed.run(f"tank,id=a level=1 {T}\n", "--y", "levle").stdout


def test_a_log_of_labelled_values_is_not_taken_for_it(feed):
    assert feed("got x=1,y=2\ngot x=2 y=4,5\n", "--x", "x", "--y", "y")["read"] == 2
    assert feed.client.fit("s").skipped + feed.client.fit("s").n == 2


def test_with_no_mapping_each_number_is_a_trend_and_a_file_resumes(feed, monkeypatch):
    monkeypatch.setattr(feeder, "_CHANGE_BYTES", 48)  # three rows, where a line has two
    lines = [f'm,b=2,a=1 u={at},v={-at}i,s="x" {T + at}\n' for at in range(6)]
    assert unmapped(feed, "".join(lines[:3]))["added"] == 6
    assert unmapped(feed, "".join(lines).replace("b=2,a=1 u=5", "a=1,b=2 u=5"))["added"] == 6
    fits = feed.client.fits()
    assert list(zip(fits["stream"], fits["n"], fits["slope"], strict=True)) == [
        ("m/1/2/u", 6, 1),
        ("m/1/2/v", 6, -1),
    ]


def test_lines_can_be_predicted(feed, tmp_path):
    feed.client.add("s", {"raw": [0, 1, 2]}, [0, 2, 4])
    feed.client.flush()
    text = f'm,id=a raw=5i,ok=t,note="x" {T}\nbroken\n'
    command = ["predict", "s", "-", "--endpoint", feed.client.endpoint]
    first, second = map(json.loads, CliRunner().invoke(main, command, text).stdout.splitlines())
    own = {"measurement": "m", "id": "a", "time": T, "raw": 5, "ok": True, "note": "x"}
    assert first.items() >= (own | {"predicted": 10}).items()
    assert (second["unparsed"], second["predicted"]) == ("broken", None)


def test_a_step_gives_rows_their_times(feed, reference_data):
    text = (reference_data / "small" / "implied_time.lvm").read_bytes()
    assert feed(text, "--step", "0.5s", "--y", "Load")["fit"]["slope"] == 2


def test_each_stream_steps_by_itself_over_skips_chunks_and_feeds(feed, small_chunks):
    rows = [f"{name},{'NA' if at == 3 else at}\n" for at in range(60) for name in "ab"]
    for stop in (50, 120):
        feed("".join(["id,y\n", *rows[:stop]]), "--stream", "{id}", "--y", "y", "--step", "1m")
    for name in "ab":
        assert feed.column("time", name) == [60 * at for at in range(60) if at != 3]
    assert "not both" in feed.refusal(None, "--y", "y", "--time", "id", "--step", "1s", code=2)


def test_a_step_does_not_guess_what_an_empty_line_means(feed):
    assert "line 4 is empty" in feed.refusal("y\n1\n2\n\n4\n", "--y", "y", "--step", "1s")
    assert feed("y\n\n1\n2\nNA\n4\n\n", "--y", "y", "--step", "1s")["fit"]["slope"] == 1


def test_measurements_that_share_a_stream_are_pointed_out(feed):
    notes = feed(f"cpu used=1 {T}\nmem used=1000 {T + 1}\n", "--y", "used")["notes"]
    assert any("'cpu', 'mem'" in note and "{measurement}" in note for note in notes)


def test_with_no_mapping_each_field_is_searched_for_codes_by_itself(feed):
    lines = [f"wx hPa=999i,temp={10 + at % 5} {T + at}\n" for at in range(30)]
    assert unmapped(feed, "".join(lines))["added"] == 60
    feed.write("".join(f"sea wave={99 if at % 2 else 1 + at / 50} {T + at}\n" for at in range(30)))
    command = ["feed", str(feed.path), "--format", "influx", "--again"]
    result = CliRunner().invoke(main, [*command, "--endpoint", feed.client.endpoint])
    assert "configure sea/wave --missing 99" in result.stderr
