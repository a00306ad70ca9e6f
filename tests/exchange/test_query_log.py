import json
from datetime import UTC, datetime

import pytest

import downwind
from downwind.exchange.query_log import QueryLog

CLEAN = 'QUERY_TEXT,USER_NAME,END_TIME\n"SELECT a, b\nFROM café",zoë,2026-03-14 02:30:00\n'
WANTED = [("SELECT a, b\nFROM café", "zoë", datetime(2026, 3, 14, 2, 30, tzinfo=UTC))]
RECORD = {"query_text": WANTED[0][0], "user_name": "zoë", "end_time": "2026-03-14T02:30:00Z"}


def read(tmp_path, data, **options):
    (path := tmp_path / "log").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [(query.sql, query.user, query.at) for query in QueryLog(path, **options)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        'sep=;\nQuery Text;User Name;End Time\n"SELECT a, b\nFROM café";zoë;14.03.2026 02:30\n;;\n',
        'Query\nBy, me\n\nquery_text\tuser_name\tend_time\n\n"SELECT a, b\nFROM café"\tzoë\t46095.1041667\n',
        CLEAN + CLEAN.partition("\n")[0],
        json.dumps(RECORD) + "\n\n",
        json.dumps([RECORD], indent=2),
    ],
    ids=["mark", "utf-16", "windows", "semicolons", "title and tabs", "header twice", "json lines", "json list"],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, data):
    assert read(tmp_path, data) == WANTED


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-13 18:30:00.000 -0800",
        "2026-03-14 02:30:00.000000 UTC",
        "2026-03-14 03:30:00 CET",
        "3/14/2026 2:30 AM",
        "14/03/26 02:30",
        "14 Mar 2026 02:30",
        "2026/03/14 02:30",
        "1773455400",
        "1.7734554E12",
    ],
)
def test_times_in_any_spelling(tmp_path, time):
    assert read(tmp_path, CLEAN.replace("2026-03-14 02:30:00", time)) == WANTED


def test_a_date_that_could_be_two_days_is_settled_by_the_file_or_by_an_option(tmp_path):
    text = "query,end_time\nSELECT 1,01/02/2026\n"
    assert read(tmp_path, text + "SELECT 2,13/02/2026\n")[0][2].month == 2
    assert read(tmp_path, text, day_first=False)[0][2].month == 1
    with pytest.raises(downwind.InputError, match=r"line 2: .* Add --day-first or --month-first"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("a,b\n1,2\n", "no column of SQL"),
        ('{"a": 1}\n', "no field of SQL"),
        ('{"query": "SELECT 1"}\n{"query": "SEL', "line 2: this is not a JSON object"),
        ("query,user\nSELECT a, b FROM t,me\n", "line 2: there are 3 values and 2 columns"),
        ("query,end_time\nSELECT 1,soon\n", "line 2: 'soon' is not a time"),
        (b"PK\x03\x04...", "a zip file or a spreadsheet"),
    ],
)
def test_a_log_that_cannot_be_read_says_where_and_why(tmp_path, data, words):
    with pytest.raises(downwind.InputError, match=words):
        read(tmp_path, data)
