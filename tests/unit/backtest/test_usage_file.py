import gzip

import pytest

from podfit.backtest import csv_files
from podfit.backtest.csv_files import read_usage
from vpa_core.failure import Fatal

HEADER = "workload,timestamp_s,cpu_millicores,memory_bytes\n"
SEMICOLONS = HEADER.replace(",", ";")
NOTED = HEADER.replace("\n", ",note\n")
REPLICAS = HEADER.replace("\n", ",replica\n")
NOON = 1769860800  # 2026-01-31T12:00:00Z


def read(tmp_path, content):
    path = tmp_path / "usage.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(w.name, w.times.tolist(), w.cpu.tolist(), w.memory.tolist()) for w in read_usage(path)]


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}web,{NOON},1250,536000000\n",
        gzip.compress(f"{HEADER}web,{NOON},1250,536000000".encode(), mtime=0),
        f"\ufeff{HEADER}web,{NOON}.0,1249.7,5.36E+08\n".replace("\n", "\r\n"),
        f'Usage export\n\n{HEADER},,,\n "web",{NOON},"1,250","536,000,000",,\n\n{HEADER}',
        f"sep=;\n{SEMICOLONS}web;31.01.2026 12:00;1.250;536.000.000\n",
        f"{SEMICOLONS}web;2026-01-31 13:00:00+01:00;1250,0;5,36E+08\n",
        f"{SEMICOLONS}web;31/01/2026 12:00:00;1\u202f250;536'000'000\n",
        '"Memory Bytes"\tnote\tCPU (millicores)\tTimestamp_S\tWorkload\n'
        "536000000\tx\t1250\t2026-01-31T12:00Z\tweb",
        f'workload,timestamp_s,"replicas, ready",cpu_millicores,memory_bytes,restarts\n'
        f"web,{NOON},2,1250,536000000,0",
        f'{NOTED}web,1.769860800E+09,1250,536000000,"two\nlines"\n',
        f"{HEADER}web,1/31/26 12:00 PM,1250,536000000\n",
        f"{HEADER}web,2026/1/31 12:00,1250,536000000\n",
    ],
)
def test_every_spelling_gives_the_same_sample(tmp_path, content):
    assert read(tmp_path, content) == [("web", [NOON], [1250], [536000000])]


def test_rows_are_sorted_and_one_date_settles_the_order_of_all(tmp_path):
    content = f"{HEADER}b,1/2/2026 12:00,3,30\na,31/1/2026 12:00,1,10\nb,31/1/2026 12:00,2,20\n"
    assert read(tmp_path, content) == [
        ("a", [NOON], [1], [10]),
        ("b", [NOON, NOON + 86400], [2, 3], [20, 30]),
    ]


def test_replicas_belong_to_their_workload_which_need_not_name_any(tmp_path):
    rows = "a,0,1,9,x\na,0,1,1,y\nb,0,1,1,X\nc,0,1,1,\nc,0,1,1,\na,60,1,1,x\n"
    (tmp_path / "usage.csv").write_text(REPLICAS + rows)
    a, b, c = read_usage(tmp_path / "usage.csv")
    assert [a.replicas.names[position] for position in a.replicas.of_samples] == ["y", "x", "x"]
    assert (b.replicas.names, c.replicas) == (["X"], None)


def test_both_encodings_of_an_accent_name_one_workload(tmp_path):
    content = f"{HEADER}caf\u00e9,0,1,10\nweb,0,3,30\ncafe\u0301,300,2,20\n"
    assert read(tmp_path, content) == [("caf\u00e9", [0, 300], [1, 2], [10, 20]), ("web", [0], [3], [30])]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "needs the header workload,timestamp_s,cpu_millicores,memory_bytes$"),
        ("workload,time,cpu_millicores,memory_bytes\n", "it lacks timestamp_s"),
        (HEADER.replace("\n", ",workload\n"), "line 1 names the column workload twice"),
        (HEADER, "no samples"),
        (HEADER.replace("\n", ",cpu_request_millicores\n"), "line 1 needs both"),
        (f"{HEADER}a,0,1,1\n\na,300,250m,1\n", "line 4: cpu_millicores '250m' is not a number"),
        (f"title\n{HEADER}a,0,1,\n", "line 3: memory_bytes is empty"),
        (f"{HEADER}a,0,NaN,1\n", "line 2: cpu_millicores 'NaN' is not a number"),
        (f"{HEADER}a,0,-1,1\n", "line 2: cpu_millicores '-1' is negative"),
        (f"{HEADER}a,0,1,1e999\n", "line 2: memory_bytes '1e999' is too large"),
        (f"{HEADER}a,{NOON}000,1,1\n", "line 2: timestamp_s .* is it milliseconds"),
        (f"{HEADER}a,yesterday,1,1\n", "line 2: timestamp_s 'yesterday' is neither"),
        (f"{HEADER},0,1,1\n", "line 2: workload is empty"),
        (f"{HEADER}web,0,1,1\nWeb,1,1,1\n", "line 3: workload 'Web' is almost 'web'"),
        (f"{HEADER}web,0,1,1\nweb\u200b,1,1,1\n", r"line 3: workload 'web\\u200b' is almost 'web'"),
        (f"{HEADER}web,0,1,1\n\x1b[1mweb,1,1,1\n", r"line 3: workload '\\x1b.1mweb' holds a control"),
        (f"{HEADER}web\0,0,1,1\n", "line 2: .* holds a control character"),
        (f'{HEADER}a,0,"1,5",1\n', "line 2: cpu_millicores '1,5' is not a number such as 1250 or 1250.5"),
        (f"{HEADER}a,0,1\n", "line 2 has 3 cells"),
        (f"{HEADER}a,0,1,5,1000\n", "line 2 has 5 cells"),
        (f'{HEADER}"a,0,1,1\nb,0,1,1\n', "line 2 has a quote that is not closed"),
        (f'{NOTED}a,0,1,4096,"approx\na,1,1,4096,\n', "line 2 has a quote that is not closed"),
        (f'{NOTED}a,0,1,4096,"approx\na,1,1,4096,5"\n', "line 2 opens a quote that takes in the rows"),
        (f"{NOTED}a,0,2,229,536870912\n", "line 2 seems to have a comma inside a number"),
        (f"{NOTED}a,0,750,5,536870912,\n", "line 2 seems to have a comma inside a number"),
        (f"{NOTED}a,0,500,536870,912\na,1,500,536870912\n", "line 2 seems to have a comma inside a number"),
        (f"{HEADER}a,26-01-11 12:00,1,1\n", "line 2: .* can be read in two ways"),
        (f"{HEADER}a,26/01/11 12:00,1,1\na,26/01/12 12:00,1,1\n", "line 2: .* may start with the year"),
        (f"{HEADER}a,26.01.11,1,1\na,26.01.12,1,1\n", "line 2: .* may start with the year"),
        (f"{HEADER}a,20260111,1,1\na,20260201,1,1\n", "20260111 looks like a date"),
        (f"{HEADER}a,2026011123,1,1\n", "2026011123 looks like a date"),
        (f"{HEADER}a,46033.5,1,1\na,46034.25,1,1\n", "timestamp_s looks like a spreadsheet's day numbers"),
        (f"{HEADER}a,1.77E+09,1,1\n", "line 2: timestamp_s '1.77E.09' has been rounded"),
        (f"{HEADER}a,1/2/2026 12:00,1,1\n", "line 2: .* can be read in two ways"),
        (f"{SEMICOLONS}a;0;1.250;1\n", "line 2: .* can be read in two ways"),
        (f"{SEMICOLONS}a;0;1,5;1\na;1;x;1\n", "line 3: cpu_millicores 'x'"),
        (REPLICAS.replace("\n", ",Replica\n"), "line 1 names the column replica twice"),
        (f"{REPLICAS}a,0,1,1,0\na,60,1,1,\n", "line 3: replica is empty, but other rows of 'a' name"),
        (f"{REPLICAS}a,0,1,1,1\na,60,1,1,01.0\n", "line 3: replica '01.0' is almost '1'"),
        (f"{REPLICAS}a,0,1,1,node\na,60,1,1,Node\n", "line 3: replica 'Node' is almost 'node'"),
        (f"{REPLICAS}a,0,1,1,\x1b\n", "line 2: replica .* holds a control character"),
        (f"{REPLICAS}a,0,9,9,0\na,0,5,5,1\n\na,0,1,1,0\n", "line 5 has the same .* time as line 2"),
        (f"{REPLICAS}a,0,1,5,1000,0\n", "line 2 has 6 cells"),
        (HEADER + "a" * 70000, "line 2 is longer than"),
        (HEADER.encode("utf-16"), "not UTF-8"),
        (gzip.compress(HEADER.encode() * 9, mtime=0)[:-12], "damaged gzip"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, content, complaint):
    with pytest.raises(Fatal, match=complaint):
        read(tmp_path, content)


def test_too_many_lines_and_a_missing_file_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "MOST_LINES", 5)
    with pytest.raises(Fatal, match="more than 5 lines"):
        read(tmp_path, HEADER + "\n" * 5)
    with pytest.raises(Fatal, match=r"cannot read .*No such file"):
        read_usage(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("rows", "doubted"),
    [
        (["0.15,5e8,,"], ["cpu_millicores"]),
        (["0.15,5e8,,", "24.5,5e8,,"], ["cpu_millicores"]),
        (["150,5e8,0.5,512"], ["cpu_request_millicores", "memory_request_bytes"]),
        (["150,512,,"], ["memory_bytes"]),
        (["150,0,0,0"], ["memory_bytes"]),
        (["3,5e8,,"], []),
        (["150.5,5e8,250.0,5e8", "3.5,5e8,,", "3.5,5e8,,"], []),
    ],
)
def test_amounts_that_look_like_cores_or_mebibytes_get_a_warning(tmp_path, rows, doubted):
    header = HEADER.replace("\n", ",cpu_request_millicores,memory_request_bytes\n")
    (tmp_path / "usage.csv").write_text(header + "".join(f"a,0,{row}\n" for row in rows))
    warnings = []
    read_usage(tmp_path / "usage.csv", warnings.append)
    assert [warning.split()[0] for warning in warnings] == doubted
