import json

from tests import shops


def test_the_reading_benchmark_reports_each_reader_beside_its_reference(command, tmp_path):
    assert command("benchmark", "reading", "--size", 2000, "--out", tmp_path / "out.json")[0] == 0
    rows = json.loads((tmp_path / "out.json").read_text())
    assert [row["reader"] for row in rows] == ["plain pandas, as sequences", "next-item", "basket"]
    assert rows[1]["time / pandas"] == rows[1]["seconds"] / rows[0]["seconds"]


def test_the_serving_benchmark_takes_a_saved_model(command, tmp_path):
    shops.fitted("bncl").save(tmp_path)
    status, printed, _ = command("benchmark", "serving", "--run", tmp_path, "--size", 5)
    assert status == 0
    assert all(work in printed for work in ("all 101 users", "one request, median"))


def test_the_mixers_benchmark_times_both_passes_and_draws_them(start, tmp_path):
    process = start("benchmark", "mixers", "--size", 16, "--out", "out.json", cwd=tmp_path)
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    rows = json.loads((tmp_path / "out.json").read_text())
    assert [(row["length"], row["pass"]) for row in rows] == [(16, "forward"), (16, "forward and backward")]
    assert rows[1]["attention / filter"] == rows[1]["attention ms"] / rows[1]["filter ms"]
    assert (tmp_path / "mixers.png").read_bytes().startswith(b"\x89PNG")
