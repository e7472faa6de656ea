import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import TESTS, refusal, result
from markdown_it import MarkdownIt
from PIL import Image
from written import write_run

from rlx.report import comparison, panels, plots, scores
from rlx.report.returns import return_draws

AWKWARD = r"[1]* a_b & 5% #$x^$ {\input{x}} ~<b>|`é` 日"
STORED = TESTS / "fixtures/format_1"


def figures_of(root):
    settings = comparison.fold_seeds(comparison.read_runs([Path(root)])[0])
    found = [panel for each in panels.comparisons(settings, scores.compare(settings), []).values() for panel in each]
    for setting in settings:
        found += [*panels.diagnostics(setting), *panels.posteriors(setting, setting.runs[0])]
    return found


@pytest.mark.parametrize("kind", ["pdf", "svg", "png", "tex", "md", "csv"])
def test_out_is_a_file_that_replaces_only_an_earlier_report(kind):
    write_run("gail", AWKWARD, rows=[])
    out = Path(f"paper/fig.{kind}")
    assert result("report", f"out={out}")["files"] == [str(out)]
    first = out.read_bytes()
    result("report", f"out={out}")
    assert out.read_bytes() == first and not Path("outputs/report.html").exists()
    if kind == "png":
        assert Image.open(out).width == 300 * plots.WIDTH
    elif kind == "svg":
        assert ElementTree.parse(out).getroot().get("width") == "234pt"
    elif kind == "pdf":
        assert first.startswith(b"%PDF") and b"/Type3" not in first
    out.write_bytes(mine := b"my paper " * 200 + first + b"/Creator (TeX)")
    assert "left alone" in refusal("report", f"out={out}") and out.read_bytes() == mine


def test_nothing_is_written_where_it_does_not_belong():
    write_run("gail")
    assert ".pdf" in refusal("report", "out=fig.jpg")
    Path("fig-a-return.png").write_text("mine")
    assert "fig-a-return.png exists" in refusal("report", "out=fig.png")
    assert "is a file" in refusal("report", "out=fig-a-return.png/t.md")
    assert sorted(each.name for each in Path().iterdir()) == ["fig-a-return.png", "outputs"]
    assert result("report", "out=lr0.01")["page"] == "lr0.01/report.html"


def test_a_name_stays_text_in_markdown():
    write_run("gail", AWKWARD)
    result("report", "out=t.md")
    cells = [each.children for each in MarkdownIt().enable("table").parse(Path("t.md").read_text()) if each.children]
    assert [("text", AWKWARD)] in [[(part.type, part.content) for part in cell] for cell in cells]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_whatever_the_names():
    letters = [chr(code) for code in (*range(1, 0x180), 0x3BB, 0x1F600)]
    for index in range(0, len(letters), 20):
        name = "".join(letters[index : index + 20])
        write_run("gail", folder=f"outputs/{index}", settings={"env.id": name, "algo": f"[{name}"})
    result("report", "out=t.tex")
    Path("paper.tex").write_text(r"\documentclass{article}\begin{document}\input{t}\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "-draftmode", "paper.tex"]
    compiled = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert compiled.returncode == 0, re.findall(r"^!.*", compiled.stdout, re.MULTILINE)


def test_no_curve_is_drawn_where_its_seeds_have_no_data():
    for seed, times in enumerate(([1, 2, 6], [4, 5, 9])):
        write_run("gail", seed=seed, rows=[{"step": t, "seconds": t, "eval_return": 10 * seed} for t in times])
    write_run("bc", returned=-30)
    figure = next(panel for panel in figures_of("outputs") if panel.title == "True return by seconds").draw()
    *curves, cloning, demonstrator = figure.axes[0].lines
    spans = {(line.get_xdata()[0], line.get_xdata()[-1], *set(line.get_ydata())) for line in curves}
    assert spans == {(1, 4, 0), (4, 6, 5), (6, 9, 10)}
    assert (cloning.get_ydata()[0], demonstrator.get_ydata()[0]) == (-30, 100)
    assert [each.get_text() for each in figure.legends[0].texts] == ["GAIL (n=2)", "Cloning", "Demonstrator"]


def test_curves_differ_in_grey():
    for index in range(9):
        write_run("gail", "ab"[index % 8 == 0], folder=f"outputs/{index}", settings={"algo.lr": index})
    for panel in figures_of("outputs"):
        for legend in panel.draw().legends:
            looks = [(each.get_marker(), each.get_linestyle()) for each in legend.legend_handles]
            assert len(set(looks)) == len(looks)


def test_every_plot_of_stored_runs_is_labelled(monkeypatch):
    monkeypatch.chdir(STORED)
    for panel in figures_of("."):
        figure = panel.draw()
        assert figure.get_supxlabel() or figure.axes[-1].get_xlabel(), panel.title
        for axes in figure.axes:
            named = axes.get_yticklabels()[0].get_text()[0].isalpha()
            assert named or axes.get_ylabel() or axes.get_title() or figure.get_supylabel(), panel.title


@pytest.mark.parametrize("name", ["brex", "optimised"])
def test_the_posterior_behind_each_bound_is_drawn(name, monkeypatch):
    monkeypatch.chdir(STORED)
    evaluated = json.loads(next(Path(name).glob("evaluate/*/result.json")).read_text())
    policies, posterior = evaluated["policies"], Path(evaluated["posterior"])
    draws = return_draws(Path(name), posterior, policies, 0.05)
    assert [draws[place].mean() for place in range(len(policies))] == pytest.approx(
        [row["mean"] for row in policies], rel=1e-3
    )
    for place, row in enumerate(policies):
        assert np.mean(draws[place] < row["lower_bound"]) == pytest.approx(0.05, abs=0.01)
    assert not return_draws(Path(name), posterior, [policies[0] | {"mean": 1e9}], 0.05)


def test_wandb_gets_the_bounds_as_a_table():
    Path("f.csv").write_text("name,x,y,return\na,0,1,0\nb,1,0,1\nc,3,1,2\n")
    result("mcmc", "algo=brex", "features=f.csv", "algo.beta=1", "mcmc.ess=300", "mcmc.rhat=1.1", "run=a")
    policies = result("evaluate", "run=a", "wandb.mode=offline")["policies"]
    for name, keys in (("bounds_table", ["lower_bound", "suspect"]), ("policies", ["prob_beats_demos"])):
        table = json.loads(next(Path("a").rglob(f"files/media/table/{name}_*")).read_text())
        sent = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
        assert all(row[key] == own[key] for row, own in zip(sent, policies, strict=True) for key in ("name", *keys))
