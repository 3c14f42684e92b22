import base64
import csv
import json
import random
import re

import pytest

from podfit.cli import main

HEADER = "workload,timestamp_s,cpu_millicores,memory_bytes"


@pytest.fixture
def usage(tmp_path):
    """Two days of two workloads, shuffled."""
    rows = [
        f"{name},{time},{cpu},536870912"
        for name, cpu in (("=web", 500), ("<script>alert(1)</script>", 100))
        for time in range(0, 2 * 86400, 1800)
    ]
    random.Random(0).shuffle(rows)
    path = tmp_path / "usage.csv"
    path.write_text("\n".join([HEADER, *rows]))
    return path


def test_the_table_has_both_algorithms_side_by_side(usage, capsys):
    assert main(["backtest", str(usage)]) == 0
    printed = capsys.readouterr()
    assert re.search(r"classic +adaptive +change", printed.out)
    assert re.search(r"CPU reserved / used +1\.22 +1\.0\d +-1\d\.\d%", printed.out)
    assert "2 workloads and 192 samples" in printed.out
    assert printed.err == ""


def test_json_keeps_its_field_names(usage, capsys):
    assert main(["backtest", str(usage), "--algorithm=classic", "-o", "json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert list(printed) == ["workloads", "samples", "warm_up_seconds", "algorithms", "by_workload"]
    assert printed["by_workload"]["=web"] == {
        "classic": {
            "cpu_reserved": 587 / 500,
            "cpu_slack": 87 / 587,
            "cpu_samples_short": 0,
            "memory_reserved": 628694953 / 536870912,
            "memory_slack": (628694953 - 536870912) / 628694953,
            "memory_days_short": 0,
            "resizes_per_day": 0,
            "most_resizes_in_a_day": 1,
            "memory_limit_reserved": pytest.approx(2.2, abs=0.2),
            "memory_days_killed": 0,
        }
    }


@pytest.mark.parametrize("algorithm", ["classic", "adaptive"])
def test_requests_come_row_for_row_and_start_at_the_pod_minimum(usage, tmp_path, algorithm):
    out = tmp_path / "requests.csv"
    assert main(["backtest", str(usage), "--algorithm", algorithm, "--requests-out", str(out)]) == 0
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["workload", "timestamp_s", "cpu_request_millicores", "memory_request_bytes"]
    # A spreadsheet must not run a name as a formula.
    given = [row[:2] for row in csv.reader(usage.read_text().replace("=web", "'=web").splitlines())]
    assert [row[:2] for row in rows] == given[1:]
    assert [row[2:] for row in rows if row[1] == "0"] == [["25", "262144000"]] * 2
    assert all(500 < int(cpu) <= 600 for name, time, cpu, _ in rows if "web" in name and int(time) > 3600)


@pytest.mark.parametrize("algorithm", ["classic", "adaptive"])
def test_with_the_pod_scope_each_replica_gets_a_request_of_its_own(tmp_path, capsys, algorithm):
    loads = {("db", "=hot"): 2000, ("db", "cold"): 100, ("web", ""): 500}
    rows = [
        f"{w},{time},{cpu},{2**29},{r}" for time in range(0, 3 * 86400, 1800) for (w, r), cpu in loads.items()
    ]
    (tmp_path / "usage.csv").write_text("\n".join([f"{HEADER},replica", *rows]))
    out, written, scores = tmp_path / "requests.csv", {}, {}
    for scope in ("workload", "pod"):
        flags = [f"--scope={scope}", f"--algorithm={algorithm}", f"--requests-out={out}", "-o", "json"]
        assert main(["backtest", str(tmp_path / "usage.csv"), *flags]) == 0
        written[scope] = list(csv.DictReader(out.read_text().splitlines()))
        scores[scope] = json.loads(capsys.readouterr().out)["by_workload"]

    assert "replica" not in written["workload"][0]
    assert list(written["pod"][0])[:3] == ["workload", "replica", "timestamp_s"]
    assert all(int(row["cpu_request_millicores"]) > 2000 for row in written["workload"][-3:-1])
    last = {row["replica"]: int(row["cpu_request_millicores"]) for row in written["pod"][-3:]}
    assert last == pytest.approx({"'=hot": 2300, "cold": 115, "": 560}, rel=0.1)
    assert (
        scores["pod"]["db"][algorithm]["cpu_reserved"]
        < 0.7 * scores["workload"]["db"][algorithm]["cpu_reserved"]
    )
    assert scores["pod"]["web"] == scores["workload"]["web"]


def test_the_pod_scope_is_refused_for_a_file_that_names_no_replica(usage, capsys):
    assert main(["backtest", str(usage), "--scope=pod"]) == 1
    assert "--scope=pod needs the column replica" in capsys.readouterr().err


def test_the_report_loads_nothing_and_shows_names_as_text(usage, tmp_path):
    out = tmp_path / "report.html"
    assert main(["backtest", str(usage), "--html", str(out), "--plots=1"]) == 0
    page = out.read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<h3>=web</h3>" in page
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    plot = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode()
    assert all(label in plot for label in ("usage", "classic", "adaptive", "Memory (MiB)"))


def test_the_report_names_a_file_whose_name_is_not_utf8(usage, tmp_path):
    out = tmp_path / "report.html"
    assert main(["backtest", str(usage.rename(tmp_path / "caf\udce9.csv")), "--html", str(out)]) == 0
    assert "<h1>Backtest of caf?.csv</h1>" in out.read_text()


def test_one_sample_is_enough_to_run(tmp_path, capsys):
    (tmp_path / "one.csv").write_text(f"{HEADER}\nweb,1769860800,0,0\n")
    assert main(["backtest", str(tmp_path / "one.csv"), "--html", str(tmp_path / "one.html")]) == 0
    assert "under a day of history" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "either FILE or --prometheus"),
        ("a.csv --prometheus=http://p", "either FILE or --prometheus"),
        ("--prometheus=http://p", "needs --namespace"),
        ("--prometheus=http://p -n a --period=week", "not a duration"),
        ("a.csv --requests-out=b.csv", "needs --algorithm"),
        ("a.csv --algorithm=classic --requests-out=./a.csv", "must be different files"),
        ("a.csv --html=absent/b.html", "there is no folder absent"),
        ("--prometheus=http://p -n a --scope=pod", "needs a FILE with the column replica"),
        ("a.csv --scope=zone", "is not one of 'workload', 'pod'"),
        ("a.csv --resize-budget=0", "x>=1"),
    ],
)
def test_a_wrong_command_line_is_refused_before_any_work(arguments, complaint, capsys):
    assert main(["backtest", *arguments.split()]) == 2
    assert complaint in capsys.readouterr().err


def test_a_bad_row_leaves_an_earlier_output_alone(usage, tmp_path, capsys):
    usage.write_text(f"{HEADER}\nweb,0,lots,1\n")
    (out := tmp_path / "report.html").write_text("earlier")
    assert main(["backtest", str(usage), "--html", str(out)]) == 1
    assert "line 2: cpu_millicores 'lots'" in capsys.readouterr().err
    assert out.read_text() == "earlier"


def test_todays_requests_are_a_third_score_and_line(tmp_path, capsys):
    rows = [f"{HEADER},cpu_request_millicores,memory_request_bytes"]
    for time in range(0, 2 * 86400, 1800):
        # Two unlike replicas, whose second memory cell is often left empty, and a workload with no requests.
        rows += [
            f"web,{time},500,{2**29},3000,{2**31}",
            f"web,{time},500,{2**30},1000,{'' if time else 2**31}",
        ]
        rows += [f"job,{time},100,{2**29},,"]
    (tmp_path / "usage.csv").write_text("\n".join(rows))
    page = tmp_path / "report.html"
    assert main(["backtest", str(tmp_path / "usage.csv"), "-o", "json", "--html", str(page)]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert list(printed["algorithms"]) == ["current", "classic", "adaptive"]
    web, job = (printed["by_workload"][name]["current"] for name in ("web", "job"))
    assert (web["cpu_reserved"], web["memory_reserved"], web["resizes_per_day"]) == (4, 8 / 3, 0)
    assert (job["cpu_reserved"], job["cpu_samples_short"], job["memory_days_killed"]) == (None, 1, None)
    plot = base64.b64decode(re.search(r"base64,([^\"]+)", page.read_text())[1]).decode()
    assert "<!-- current -->" in plot
