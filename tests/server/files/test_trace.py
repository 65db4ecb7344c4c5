"""A trace reads the same however a spreadsheet saved it, or is refused with its line."""

import pytest

from quota.resources import ResourceList
from server.files import InputError
from server.files.trace import TraceJob, read_trace

HEADER = "name,quota,submit,duration,priority,cpu,memory,nvidia.com/gpu\n"
CLEAN = f"{HEADER}train,r&d,0,1200000,100,0.5,4Gi,1\ncafé,web,12.5,90,,2,1.5Gi,\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".5", ",5")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace("t.csv")

    return read


def test_each_row_is_a_job(read):
    gpu = ResourceList({"nvidia.com/gpu": 1}, cpu="500m", memory="4Gi")
    assert read(CLEAN) == [
        TraceJob("train", "r&d", 0, 1_200_000_000, 100, gpu, 2),
        TraceJob("café", "web", 12_500, 90_000, 0, ResourceList(cpu=2, memory="1536Mi"), 3),
    ]


def test_equal_rows_share_their_requests_and_columns_come_in_any_order(read):
    first, second = read("cpu,duration,submit,quota,name\n1,2,3,q,a\n1,4,5,q,b")
    assert first.requests is second.requests
    assert (second.name, second.submit, second.duration, second.priority) == ("b", 5000, 4000, 0)


SAVED = {
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("12.5", '"12,5"'),
    "sep line": f"sep=;\n{EUROPEAN}",
    "unusual sep": "sep=:\n" + CLEAN.replace(",", ":"),
    "Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "empty rows": CLEAN.replace("\n", "\n,,,,,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": f'"Jobs; May, 2026\n\n{CLEAN}',
    "header case": CLEAN.replace(HEADER, HEADER.upper().replace(",", " , ")),
    "repeated header": CLEAN.replace("café", f"{HEADER}café"),
    "exponent": CLEAN.replace("1200000", "1.2E+06"),
    "exponent with a comma": EUROPEAN.replace("1200000", "1,2E+06"),
    "fixed decimals": CLEAN.replace(",100,", ",100.00,"),
}


@pytest.mark.parametrize("form", SAVED)
def test_other_ways_to_save_a_trace_give_the_same_jobs(read, form):
    assert [job._replace(line=0) for job in read(SAVED[form])] == [
        job._replace(line=0) for job in read(CLEAN)
    ]


def test_resource_names_keep_the_case_that_matters(read):
    [job] = read("name,quota,submit,duration,HugePages-2Mi,example.com/FPGA,nvidia.com/GPU\na,q,0,1,2Mi,1,1")
    assert job.requests.names() == ["example.com/FPGA", "hugepages-2Mi", "nvidia.com/gpu"]


@pytest.mark.parametrize(
    ("text", "submit"),
    [
        (CLEAN.replace("r&d,0", "r&d,1.234"), 1234),
        (EUROPEAN.replace("r&d;0", "r&d;1,234"), 1234),
        (EUROPEAN.replace("r&d;0", "r&d;0,0016"), 2),
        (CLEAN.replace("r&d,0", "r&d,1767225600.001"), 1_767_225_600_001),
    ],
)
def test_fractions_of_a_second_are_read_where_the_file_leaves_no_doubt(read, text, submit):
    assert read(text)[0].submit == submit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace(",90,", ',"1,234",'),
            "3: duration: '1,234' is ambiguous; write 1234 or, for a fraction",
        ),
        (EUROPEAN.replace(";90;", ";1,234;"), "3: duration: '1,234' is ambiguous"),
        (EUROPEAN.replace("r&d;0", "r&d;1.234"), "2: submit: '1.234' is ambiguous"),
        (EUROPEAN.replace("4Gi", "1.024Mi"), "2: memory: '1.024Mi' is ambiguous"),
        (EUROPEAN.replace("1200000", "1.200.000"), "2: duration: '1.200.000' has thousands separators"),
        (EUROPEAN.replace("1200000", "3\xa0600"), "2: duration: '3\\xa0600' has thousands separators"),
        (CLEAN.replace("12.5", "12,5"), "3: the header has 8 cells and this row 9"),
        (f"{HEADER}a,q,0,1,0,0,5,4Gi,\n", "2: the header has 8 cells and this row 9"),
        (EUROPEAN.replace("4Gi;1", "4Gi;1;1"), "2: '1' is in column 9, which has no heading"),
        (CLEAN.replace(",100,", ","), "2: the header has 8 cells and this row 7"),
        (CLEAN.replace("4Gi", "4GB"), "2: memory: '4GB' is not a quantity: write 4Gi"),
        (CLEAN.replace("4Gi", "-"), "2: memory: '-': write an amount"),
        (CLEAN.replace("4Gi", "-1"), "2: memory: '-1': write an amount"),
        (CLEAN.replace("12.5", "00:12:30"), "3: submit: '00:12:30': write seconds"),
        (CLEAN.replace("12.5", "1767225600000"), "3: submit: '1767225600000': write seconds"),
        (CLEAN.replace("90", "-90"), "3: duration: '-90': write seconds"),
        (CLEAN.replace("100", "1.5"), "2: priority: '1.5': write a whole number"),
        (CLEAN.replace("web", ""), "3: quota: empty"),
        (CLEAN.replace("train", '"train'), "2: not valid CSV"),
        (CLEAN.replace("train", "\x1b[2J"), "2: name: '\\x1b[2J' has a line break or a control character"),
        (CLEAN.replace("submit", "start"), "1: the header lacks submit"),
        (CLEAN.replace("priority", "priorty"), "1: the heading 'priorty' is unknown; did you mean priority?"),
        (CLEAN.replace("memory", "Memory (GiB)"), "1: the heading 'Memory (GiB)' is not a resource name"),
        (CLEAN.replace("memory", "CPU"), "1: the column cpu is given twice"),
        (f"a,q,0,1,0,1,1,1\n{CLEAN}", "1: a row is above the header"),
        ("name,quota,submit,duration\na,q,0,1", "1: no resource column"),
        (HEADER, "1: no jobs"),
        ("", "1: no header"),
        (b"PK\x03\x04", " not a text file: it is a workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_mistake_names_the_line_the_value_and_the_fix(read, text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert str(caught.value).startswith(f"t.csv:{message}")


def with_column(heading, *cells):
    rows = "".join(f"job,q,0,1,1,{cell}\n" for cell in cells)
    return f"name,quota,submit,duration,cpu,{heading}\n{rows}"


def notes_on(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    notes = []
    return read_trace(str(tmp_path / "t.csv"), notes), notes


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("user", ["ana", "bo"]),
        ("Submitted by", ["Ana B.", ""]),
        ("notes", ["42", '"a, b\nc"', "2nd attempt with more data"]),
        ("memo", ["retry"]),
        ("date", ["2026-01-02", "2026-01-03"]),
        ("gpu_model", ["A100", "H100"]),
        ("Cost (if any)", ["", ""]),
        ("comment", [""] * 3000 + ["late"]),
    ],
)
def test_a_column_of_text_is_skipped_with_a_note(tmp_path, heading, cells):
    jobs, notes = notes_on(tmp_path, with_column(heading, *cells))
    assert [job.requests for job in jobs] == [ResourceList(cpu=1)] * len(cells)
    assert notes == [f"Columns that hold no amounts, and are skipped: {heading!r}."]


@pytest.mark.parametrize(
    ("heading", "cells", "message"),
    [
        ("licences", ["1", "2", "two"], "4: licences: 'two': write an amount"),
        ("licences", ["n/a", "n/a", "n/a", "1"], "2: licences: 'n/a': write an amount"),
        ("ram", ["4GB", "8 GB"], "2: ram: '4GB' is not a quantity"),
        ("memory", ["lots", "little"], "2: memory: 'lots': write an amount"),
        ("nvidia.com/gpu", ["A100"], "2: nvidia.com/gpu: 'A100': write an amount"),
        ("memroy", ["4Gi", "lots"], "1: the heading 'memroy' is unknown; did you mean memory?"),
        ("GPU count", ["1", "2"], "1: the heading 'GPU count' is not a resource name"),
    ],
)
def test_a_column_that_is_meant_as_a_resource_is_never_skipped(read, heading, cells, message):
    with pytest.raises(InputError) as caught:
        read(with_column(heading, *cells))
    assert str(caught.value).startswith(f"t.csv:{message}")


def test_skipped_lines_and_rounded_times_are_counted(tmp_path):
    assert notes_on(tmp_path, f"sep=,\n\n{CLEAN}")[1] == []
    assert notes_on(tmp_path, "Jobs in May\n" + CLEAN.replace("12.5,90", "12.5004,0.0001"))[1] == [
        "Lines above the trace's header, which are skipped: 1.",
        "Times in the trace that are rounded to the millisecond: 2.",
    ]
