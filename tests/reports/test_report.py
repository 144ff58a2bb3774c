import csv
import json
import re
import shutil
import subprocess
import sys
from html import unescape

import numpy as np
import pytest
import yaml
from matplotlib.colors import to_hex
from matplotlib.text import Text

import hsizoo
from hsizoo.cli import main
from hsizoo.configs import CONF
from hsizoo.reports.formats import Cell, Line, Table, latex, markdown, text
from hsizoo.reports.study import charts, maps
from hsizoo.reports.study.charts import cost_chart, curves_chart
from hsizoo.reports.study.collect import collect
from hsizoo.reports.study.rows import studies
from tests.reports.handmade import run, study_of

NASTY = "=<script>x</script> a|b *c* [d](e) 50% $_^{\\input{f}} & # \x1b[2J\nżółć 玉米"


def sheet(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def nasty_report(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for seed in range(2):
        for model in ("hmd2", NASTY):
            run(root, model, seed, {"data.name": f"../{NASTY}"}, names=(NASTY, "[oats]"), wrong=range(seed + 3))
    assert main(["report", f"runs={root}", "baseline=HMD-2"]) == 0
    return root / "report"


def test_the_page_is_self_contained_and_holds_names_as_text(nasty_report):
    page = (nasty_report / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert NASTY in unescape(page)
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"#][^"]*)"', page)} == {"data:"}
    assert "Tuna and Başar" in page.partition(">References</h2>")[2]


def test_a_spreadsheet_runs_no_name(nasty_report):
    first = sheet(nasty_report / "per_class.csv")[0]
    assert first["class"].startswith("'=<script>")
    assert float(first["recall_mean"]) == pytest.approx(96)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(nasty_report, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", nasty_report / "report.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout


def test_names_stay_text_in_each_table_format():
    table = Table(NASTY, ["Class", NASTY], [Line([Cell(NASTY), Cell("1.00", "± 0.10", bold=True)])], [NASTY])
    assert "\x1b" not in text(table)
    assert r"\input" not in latex([table])
    assert r"50\% \$\_" in latex([table])
    assert r"=&lt;script&gt;x&lt;/script&gt; a\|b \*c\* \[d\](e)" in markdown(table)
    rows = [line for line in markdown(table).splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [3, 3, 3]


def test_latex_tables_have_labels_of_their_own_and_break_between_blocks():
    lines = [Line([Cell("a-1"), Cell("-1.5", "(-2.0, +1.0)"), Cell("2-12")], ruled=place == 30) for place in range(50)]
    source = latex([Table("Long", ["", "", ""], lines, name="cost"), Table("Short", ["", "", ""], lines[:1])])
    assert re.findall(r"\\label\{(.*)\}", source) == ["tab:cost", "tab:cost_2", "tab:table"]
    row = r"a-1 & $-$1.5 ($-$2.0, +1.0) & 2-12 \\"
    assert [table.count(row) for table in source.split(r"\begin{table}")] == [0, 30, 20, 1]


def test_every_pair_of_rows_has_its_differences(nasty_report):
    found = [(row["first"], row["score"], row["low"], row["pairs"]) for row in sheet(nasty_report / "differences.csv")]
    assert found == [("HMD-2", "oa", "0", "2"), ("HMD-2", "aa", "0", "2")]


def test_no_note_is_printed_twice(nasty_report):
    for name in ("report.md", "leaderboard.md", "report.tex"):
        assert (nasty_report / name).read_text(encoding="utf-8").count("sample standard deviation") == 1


def test_a_model_keeps_its_colour_from_figure_to_figure_and_scene_to_scene(tmp_path):
    curves = [{"epoch": 1, "train/loss": 1.0}]
    for scene, models in (("indian_pines", ("hmd0", "cp", "tt")), ("salinas", ("tt", "svm"))):
        for model in models:
            for split in ("random", "spatial"):
                run(tmp_path, model, settings={"data.name": scene}, split=split, curves=curves * (model != "hmd0"))
    colours = {}
    for study in studies(collect([tmp_path]).records):
        rows = next(iter(study.by_split.values()))
        for chart in (*charts.sweep_charts(study), curves_chart(study, rows), cost_chart(study, rows)):
            drawn = []
            for key in chart.figure.legends:
                drawn += zip(map(Text.get_text, key.texts), (line.get_color() for line in key.get_lines()), strict=True)
            for name, colour in drawn:
                colours.setdefault(name, []).append(to_hex(colour))
    assert len(colours["TT"]) >= 5
    assert [len(set(colours[name])) for name in ("HMD-0", "CP", "TT", "SVM")] == [1] * 4
    assert len({colours[name][0] for name in ("HMD-0", "CP", "TT", "SVM")}) == 4


def test_the_cost_figures_key_tells_every_point_apart(tmp_path):
    for model in ("hmd0", "tucker", "cp"):
        run(tmp_path, model)
    for rank in (2, 5):
        run(tmp_path, "tt", settings={"model.rank": rank}, wrong=range(rank))
    study = study_of(tmp_path)
    figure = cost_chart(study, study.rows).figure
    (key,) = figure.legends
    names = {
        (line.get_color(), line.get_marker()): name.get_text()
        for line, name in zip(key.get_lines(), key.texts, strict=True)
    }
    scores = {names[line.get_color(), line.get_marker()]: line.get_ydata()[0] for line in figure.axes[0].lines}
    assert scores == pytest.approx({"HMD-0": 90, "Tucker": 90, "CP": 90, "TT, rank 2": 98, "TT, rank 5": 95})


def test_a_second_setting_gets_its_own_panels(tmp_path):
    for model in ("hmd0", "hmd2"):
        for rank in (10, 2, 5):
            for refresh in (True, False):
                settings = {"model.rank": rank, "model.refresh_batch_norm": refresh}
                run(tmp_path, model, settings=settings, wrong=range(20 - rank + 30 * (not refresh)))
    (chart,) = charts.sweep_charts(study_of(tmp_path))
    stale, _, fresh, _ = chart.figure.axes
    assert (stale.get_title("left"), len(stale.lines)) == ("refresh batch norm: false", 2)
    assert stale.lines[0].get_xydata().ravel() == pytest.approx([2, 52, 5, 55, 10, 60])
    assert fresh.lines[0].get_ydata() == pytest.approx([82, 85, 90])


def test_a_splits_setting_can_be_the_axis(tmp_path):
    for fraction, wrong in ((0.5, 5), (0.1, 30)):
        run(tmp_path, settings={"split.train_fraction": fraction}, wrong=range(wrong))
    (chart,) = charts.sweep_charts(study_of(tmp_path))
    model, position_only = chart.figure.axes[0].lines
    assert model.get_xydata().ravel() == pytest.approx([0.1, 70, 0.5, 95])
    assert position_only.get_ydata() == pytest.approx([97, 97])


def test_a_list_of_folders_with_bare_results_and_no_torch(tmp_path):
    (run(tmp_path / "a") / "split.npz").unlink()
    run(tmp_path / "b é", "cp", metrics=None, leakage=None)
    (tmp_path / "a/7").mkdir()
    (tmp_path / "a/7/failed.txt").write_text("out of memory")
    script = "import sys; from hsizoo.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "report", f"runs=[{tmp_path / 'a'},{tmp_path / 'b é'}]"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"hmd2 +1 +90.00 .*\n +published +99.41", done.stdout)
    assert "1 job failed" in done.stdout
    hmd2, cp = sheet(tmp_path / "a/report/summary.csv")
    assert (hmd2["oa_mean"], hmd2["oa_std"], hmd2["published_oa"], cp["oa_mean"]) == ("90", "", "99.41", "")


def test_the_python_call_has_the_commands_defaults_and_returns_the_rows(tmp_path):
    defaults = yaml.safe_load((CONF / "report.yaml").read_text())
    assert hsizoo.report.__kwdefaults__ == {key: defaults[key] for key in defaults.keys() - {"defaults", "runs"}}
    run(tmp_path / "a", metrics=None, leakage=None)
    run(tmp_path / "b", "cp", metrics=None, leakage=None)
    written = hsizoo.report(runs=(tmp_path / "a", str(tmp_path / "b")))
    assert written.page == tmp_path / "a/report/report.html"
    assert [row["model"] for row in written.rows] == [row["model"] for row in sheet(tmp_path / "a/report/summary.csv")]
    assert "trained on every label" in str(written)
    assert len(hsizoo.report(tmp_path / "b", output=tmp_path / "paper").rows) == 1


def test_a_report_replaces_its_own_files_and_no_others(tmp_path, capsys):
    runs, output = tmp_path / "a,b", tmp_path / "paper"
    scored = run(runs)
    arguments = ["report", f"runs={runs}", f"output={output}"]
    assert main([*arguments, "baseline=CP, rank 3"]) == 1
    assert "baseline must be one of hmd2, not 'CP, rank 3'" in capsys.readouterr().err
    output.mkdir()
    (output / "report.tex").write_text("my thesis")
    assert main(arguments) == 1
    assert "is not from a report" in capsys.readouterr().err
    assert [file.read_text() for file in output.iterdir()] == ["my thesis"]

    (output / "report.tex").rename(output / "thesis.tex")
    assert main(arguments) == 0
    assert (output / "indian_pines_confusion.pdf").exists()
    shutil.rmtree(scored)
    run(runs, metrics=None, leakage=None)
    assert main(arguments) == 0
    assert not (output / "indian_pines_confusion.pdf").exists()
    assert (output / "thesis.tex").exists()

    shutil.copytree(output, copy := output.with_name("copy"), copy_function=shutil.copyfile)
    assert main([*arguments, f"output={copy}"]) == 0
    (output / "report.tex").write_text("with my remarks")
    assert (main(arguments), main([*arguments, "overwrite=true"])) == (1, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Give runs="), (["runs=nowhere"], "not a folder"), (["runs=."], "no finished run"), (["runs=[]"], "Give")],
)
def test_bad_arguments_are_named(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["report", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_real_run_is_reported_without_its_scene(tmp_path, tmp_path_factory, capsys):
    from tests.zoo import toy_arrays

    files = {name: tmp_path / f"{name}.npy" for name in ("cube", "labels")}
    for path, array in zip(files.values(), toy_arrays(), strict=True):
        np.save(path, array)
    settings = ["data=custom", "split=random", "model=hmd2", "model.patch=3", "model.rank=2", "model.epochs=4"]
    settings += [f"hydra.run.dir={tmp_path / 'run'}", *(f"data.{name}={path}" for name, path in files.items())]
    assert main(["train", *settings]) == 0
    oa = re.search(r"OA ([\d.]+)%", capsys.readouterr().out)[1]
    for path in files.values():
        path.unlink()

    # The other tests' results are written by hand. They must have no field that a real one lacks.
    real = json.loads((tmp_path / "run/result.json").read_bytes())
    handmade = json.loads((run(tmp_path_factory.mktemp("handmade")) / "result.json").read_bytes())
    for name, value in handmade.items():
        assert value.keys() <= real[name].keys() if isinstance(value, dict) else name in real

    assert main(["report", f"runs={tmp_path}"]) == 0
    assert re.search(rf"hmd2 +1 +{oa} ", capsys.readouterr().out)
    figures = {file.stem for file in (tmp_path / "report").glob("*.pdf")}
    assert figures == {"cube_maps", "cube_labelled_maps", "cube_confusion", "cube_curves"}
    study = study_of(tmp_path)
    _, truth, mapped = (axes.images[0].get_array() for axes in list(maps.map_grids(study, study.rows))[1].figure.axes)
    with np.load(tmp_path / "run/split.npz") as split:
        rows, cols, _ = split["test"]
    assert 100 * (truth == mapped).all(-1)[rows, cols].mean() == pytest.approx(float(oa), abs=0.01)


def test_a_reducers_report_has_each_classifiers_map_and_its_tsne(tmp_path):
    from tests.zoo import toy_arrays

    cube, labels = toy_arrays()
    np.save(tmp_path / "cube.npy", cube + np.random.default_rng(0).normal(0, 3000, cube.shape))
    np.save(tmp_path / "labels.npy", labels)
    files = (f"data.{name}={tmp_path / name}.npy" for name in ("cube", "labels"))
    settings = "data=custom", "split=random", "split.train_fraction=0.3", "model=pca", "tsne=train"
    settings += ("data.colours={5:gold}",)
    assert main(["train", "-m", *settings, *files, f"hydra.sweep.dir={tmp_path / 'runs'}"]) == 0
    study = study_of(tmp_path)
    with np.load(tmp_path / "runs/0/split.npz") as split:
        (rows, cols, _), targets = split["test"], split["train"][2]
    _, truth, *drawn = (axes.images[0].get_array() for axes in next(maps.map_grids(study, study.rows)).figure.axes)
    scores = [row.mean("oa") for row in study.rows]
    assert len(set(scores)) == 3
    assert [100 * (truth == each).all(-1)[rows, cols].mean() for each in drawn] == pytest.approx(scores)

    panels = maps.tsne_chart(study, study.rows).figure.axes
    assert [axes.get_xlabel() for axes in panels] == ["(a) Input of PCA", "(b) PCA"]
    counts = np.unique(panels[1].collections[0].get_facecolors(), axis=0, return_counts=True)[1]
    assert sorted(counts) == sorted(np.bincount(targets))
