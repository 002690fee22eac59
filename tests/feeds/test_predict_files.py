"""`livefit predict` on files: what goes out, and what is refused."""

import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from predicting import ADDED, add_line, own, rounded


def test_rows_gain_a_prediction_a_range_and_a_residual(predict):
    first, second = predict("id,raw,ref\na,1.50,4.5\nb,3,\n", "--y", "ref")
    fitted, (low, high) = predict.fit.predict(1.5), predict.fit.predict_interval(1.5)
    assert list(first) == ["id", "raw", "ref", *ADDED, "residual"]
    assert list(first.values())[1:] == pytest.approx([1.5, 4.5, fitted, low, high, 4.5 - fitted])
    assert (round(second["predicted"]), second["ref"], second["residual"]) == (7, None, None)


@pytest.mark.parametrize("chunks", ["small_chunks", "predict"])
def test_no_row_is_lost_or_moved(predict, request, chunks):
    request.getfixturevalue(chunks)
    body = '1,1,"a\nb"\n2,oops,c\n3,,"say ""d"""\n4\n5,2,e,f\n\n6,3,\\g\n'
    rows = predict("A title\nn,raw,note\n" + body * 20)
    assert [tuple(row.values()) for row in own(rows)] == [
        (1, 1, "a\nb"),
        (2, "oops", "c"),
        (3, None, 'say "d"'),
        (4, None, None),
        (5, 2, "e,f"),
        (6, 3, "\\g"),
    ] * 20
    assert rounded(rows) == [3, None, None, None, None, 7] * 20


def test_a_first_row_with_no_reading_is_not_taken_for_units(predict):
    rows = predict("id,raw\n,mV\na,unavailable\nb,oops\nc,2\n")
    assert [row["id"] for row in rows] == ["a", "b", "c"]


def test_text_stays_text(predict):
    rows = predict("id,code,raw\n007,12e3,1\n123,89014103211118510720,2\n")
    assert own(rows) == [
        {"id": "007", "code": "12e3", "raw": 1},
        {"id": "123", "code": "89014103211118510720", "raw": 2},
    ]


def test_json_records_keep_their_own_text(predict):
    good = '{"id": "7", "raw": 1.50, "more": {"big": 12345678901234567890123, "list": [true]}}'
    text = f'{good}\n{{}}\n{{"raw": NaN}}\n{{"raw": 2\n{{"raw": 2}},\n{{"RAW": "3"}}\n'
    assert predict.run(text).stdout.startswith(good[:-1] + ',"predicted":')
    rows = predict(text)
    assert own(rows)[1:] == [{}, {"raw": None}, {"unparsed": '{"raw": 2'}, {"raw": 2}, {"RAW": "3"}]
    assert rounded(rows) == [4, None, None, None, 5, 7]
    header, cells = predict.table(good + "\n")
    assert header == ["id", "raw", "more.big", "more.list", *ADDED]
    assert cells[:4] == ["7", "1.5", "12345678901234567890123", "[true]"]


@pytest.mark.parametrize(
    ("content", "args", "expected"),
    [
        ('[{"raw": 2,\n "a": [1]}]', [], {"raw": 2, "a": [1]}),
        ("id:a7 raw:2 T=21.5\n", [], {"id": "a7", "raw": 2, "T": 21.5}),
        ("ok raw:2\n", [], {"raw": 2, "unparsed": "ok raw:2"}),
        ("2\n", [], {"value": 2}),
        ("5,2\n", ["--x", "@2"], {"column_1": 5, "column_2": 2}),
        ("5,2\n", ["--names", "n,raw"], {"n": 5, "raw": 2}),
        ("n;Raw (mV);;\n5;2,0;;\n", [], {"n": 5, "Raw (mV)": "2,0"}),
        ("^a$,*,a,a,raw\n1,1,1,3,2\n", [], {"^a$": 1, "*": 1, "a": 1, "a_2": 3, "raw": 2}),
        ("raw,adc\n9,2\n", ["--x", "raw=adc"], {"raw": 9, "adc": 2}),
    ],
)
def test_forms(predict, content, args, expected):
    rows = predict(content, *args)
    assert (own(rows), rounded(rows)) == ([expected], [5])
    assert predict(None, *args, stdin=content) == rows


def test_parquet_keeps_its_types(predict):
    columns = {"raw": [2], "id": ["7"], "at": [datetime(2025, 1, 1)], "in": [{"a": [1]}]}
    pl.DataFrame(columns | {"bytes": [b"\xff"], "nan": [np.nan]}).write_parquet(predict.feed.path)
    cells = {"at": "2025-01-01 00:00:00", "in": {"a": [1]}, "bytes": "/w==", "nan": None}
    assert own(predict(None)) == [{"raw": 2, "id": "7", **cells}]
    assert predict.table(None)[1][:4] == ["2", "7", "2025-01-01T00:00:00.000000", '{"a":[1]}']


@pytest.mark.parametrize(
    "content", ["raw,low,low_2\n2,8,9\n", '{"raw": 2, "low": 8, "low_2": 9}\n']
)
def test_the_sources_own_names_win(predict, content):
    [row] = predict(content)
    assert (row["low"], row["low_2"], round(row["low_3"])) == (8, 9, 5)
    assert predict.table(content)[0] == list(row)


def test_csv_holds_no_formula(predict):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-5", "-1,5", "-1e-3", "a=b"]
    text = "raw,=note\n" + "".join(f'-3,"{cell}"\n' for cell in cells)
    records = "".join(json.dumps({"raw": -3, "=note": cell}) + "\n" for cell in cells)
    for header, *rows in map(predict.table, (text, records)):
        assert header[1] == "'=note"
        assert [row[1] for row in rows] == ["'" + cell for cell in cells[:6]] + cells[6:]
        assert {(row[0], round(float(row[2]))) for row in rows} == {("-3", -5)}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_feed_reads_the_output_back(predict, tmp_path, name):
    predict.run("id,raw\n=a,1\n=a,2\nraw,id,new\n3,=a,x\n", "--to", tmp_path / name)
    args = ["--stream", "back/{id}", "--x", "raw", "--y", "predicted"]
    fit = predict.feed((tmp_path / name).read_text(), *args)["fit"]
    assert (fit["stream"], fit["n"], fit["slope"]) == (
        "back/a",
        3,
        pytest.approx(predict.fit.slope),
    )
    assert "new" in (tmp_path / name).read_text()


def test_terms_target_zone_and_rules(predict):
    client, random = predict.client, np.random.default_rng(0)
    settings = {"target": "log(y)", "tz": "America/Los_Angeles", "missing": [200]}
    client.configure("office", terms=["log(raw)", "weekend", "time"], **settings)
    times = 1.7e9 + 20_000 * np.arange(99)
    client.add("office", {"raw": random.uniform(1, 9, 99)}, random.uniform(1, 9, 99), time=times)
    client.flush()
    predict.freeze(client.fit("office"))
    text = "time,raw\n2024-01-06,2\n2024-01-06,200\n2024-01-06,-1\nsoon,2\n"
    expected = predict.fit.predict({"raw": 2, "time": "2024-01-06T00:00-08:00"})
    assert [row["predicted"] for row in predict(text)] == [pytest.approx(expected), *[None] * 3]
    assert predict(text, "--tz", "UTC")[0]["predicted"] != pytest.approx(expected)
    assert "no header has 'time'" in predict.run("raw\n2\n", code=1).stderr
    assert predict("raw\n2\n", "--time", "now")[0]["predicted"] > 0


def test_a_trend_and_a_fit_with_no_range(predict):
    predict.client.add("tank", y=[9.0, 7.0, 5.1, 3.0], time=1.7e9 + np.arange(4))
    predict.client.flush()
    assert rounded(predict("t\n1700000004\n", "--time", "t", fit="tank")) == [1]
    predict.freeze(predict.client.fit("s", quantile=0.5))
    [row] = predict("raw\n2\n")
    assert (round(row["predicted"]), row["low"], row["high"]) == (5, None, None)


def test_each_probe_gets_its_own_fit(predict):
    add_line(predict.client, "probe/01", 3)
    add_line(predict.client, "probe/02", 5)
    text = "id,raw\n2,1\n1,1\n3,1\n,1\n2,2\n"
    assert rounded(predict(text, fit="probe/{id:02d}")) == [6, 4, None, None, 11]
    assert "1 no_fit (line 4)" in predict.run(text, fit="probe/{id:02d}").stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_fit_as_powershell_saves_it(predict, encoding):
    predict.path.write_text(json.dumps(predict.fit.to_dict() | {"more": 1}) + "\r\n", encoding)
    assert rounded(predict("raw\n2\n")) == [5]


def test_wrong_fits(predict):
    fit = predict.fit.to_dict()
    for content, cause in [
        ("raw\n2", "not JSON"),
        ([fit], "a list"),
        ({"value": 1}, "something else"),
        (fit | {"degree": "one"}, "degree"),
        (fit | {"model": None, "status": "too_few"}, "too_few"),
        (fit | {"model": fit["model"] | {"coef": [1]}}, "damaged"),
    ]:
        predict.path.write_text(content if isinstance(content, str) else json.dumps(content))
        assert cause in predict.run("raw\n2\n", code=2).stderr
    assert "no file or stream 'nope'" in predict.run(None, fit="nope", code=1).stderr
    add_line(predict.client, "young", count=1)
    assert "no fit yet: too_few" in predict.run(None, fit="young", code=1).stderr


def test_a_failure_harms_no_file(predict, tmp_path):
    (link := tmp_path / "link.csv").symlink_to(predict.feed.path)
    for path in (link, predict.path):
        assert "would overwrite" in predict.run("raw\n2\n", "--to", path, code=2).stderr
    assert rounded(predict(None)) == [5]
    (old := tmp_path / "old.csv").write_text("kept")
    assert "no header has 'raw'" in predict.run("temp\n2\n", "--to", old, code=1).stderr
    assert old.read_text() == "kept"
    assert "no row could be" in predict.run("n,raw\n1,oops\n", code=1).stderr


@pytest.mark.parametrize(
    "url", ["http://u:secret@127.0.0.1/", "tcp://u:secret@127.0.0.1:1", "mqtt://u:secret@"]
)
def test_a_wrong_url_keeps_its_secret(predict, url):
    result = predict.run("raw\n2\n", "--to", url, code=1 if url.startswith("tcp") else 2)
    assert "secret" not in result.output


def test_a_real_logger_file(predict, reference_data):
    path = reference_data / "sensors" / "AirQualityUCI.csv"
    args = ["--y", "CO(GT)", "--missing", "-200"]
    fed = predict.feed(path.read_bytes(), "--stream", "co", "--x", "PT08.S1(CO)", *args)
    rows = predict(None, *args, fit="co")
    residuals = np.array([row["residual"] for row in rows if row["residual"] is not None])
    assert (len(rows), len(residuals)) == (fed["read"], fed["added"])
    assert residuals @ residuals == pytest.approx(fed["fit"]["sse"])


def freeze_drifting(predict, term):
    days = np.arange(60)
    times = np.datetime64("2024-01-01") + days
    predict.client.add("aging", {"raw": days % 7}, days % 7 + np.sqrt(days), time=times)
    predict.freeze(predict.client.fit("aging", terms=["raw", term]))


@pytest.mark.parametrize(
    ("term", "day", "words"),
    [
        ("time", "2024-04-01", None),
        ("time", "2027-03-01", "3.0 years after 2024-02-29"),
        ("raw*time", "2023-01-01", "365.0 days before 2024-01-01"),
        ("cycle('7d')", "2027-03-01", None),
    ],
)
def test_a_drift_that_is_carried_far_is_pointed_out(predict, term, day, words):
    freeze_drifting(predict, term)
    summary = predict.run(f"time,raw\n2024-02-01,1\n,1\n{day},1\n").stderr
    assert words in summary if words else "slope in time" not in summary


@pytest.mark.parametrize("lines", ["raw\n1\n2\n", '{"raw": 1}\n', "raw=1\nraw=2\n"])
def test_a_pipe_with_no_time_is_told_of_now(predict, lines):
    freeze_drifting(predict, "time")
    assert "--time now" in predict.run(None, stdin=lines, code=1).stderr
