import hashlib
import json
import os
import resource
import signal
import subprocess
import sys
import textwrap
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
import torch

from hcs_torch import InputError, __version__, mram, progress
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.experiments.mram.simulate import arrayed_screen
from hcs_torch.options import as_typed
from hcs_torch.run import runner

ROOT = Path(__file__).parents[2]
FILES = ("experiment=mram", "input=wells.csv", "layout=layout.csv", "draws=100")


@pytest.fixture
def screen(command):
    screen = arrayed_screen(genes=56, reagents=3, features=3, times=1, plate_size=96, known=6, effect=3)
    screen.wells.to_csv("wells.csv", index=False)
    screen.layout.to_csv("layout.csv", index=False)
    Path("known.txt").write_text("\n".join(screen.training["pathway"]))
    return screen


def test_a_run_writes_the_public_tables_and_its_record(command, screen):
    status, said, _ = command(*FILES, "training=known.txt", "out=out", "seed=3")
    assert status == 0
    assert "known: each of its 6 genes, hidden in turn" in said
    assert f"on {json.loads(Path('out/run.json').read_text())['device']}, chosen by device=auto" in said
    result = mram(screen.wells, screen.layout, "known.txt", seed=3, draws=100)
    for name, columns in {
        "scores": ["gene", "DNA feature 1"],
        "genes": ["training_set", "gene", "rank", "score"],
        "weights": ["training_set", "model", "feature", "weight"],
        "evaluation": ["training_set", "method", "auc"],
    }.items():
        pd.testing.assert_frame_equal(
            pd.read_csv(f"out/{name}.csv")[columns], getattr(result, name)[columns], check_dtype=False
        )
    record = json.loads(Path("out/run.json").read_text())
    assert sorted(path.name for path in Path("out").iterdir()) == sorted([*record["outputs"], "run.json"])
    assert (record["format_version"], record["seed"], record["config"]["normalize"]) == (1, 3, "auto")
    assert record["inputs"][0] == {
        "key": "input",
        "path": "wells.csv",
        "sha256": hashlib.sha256(Path("wells.csv").read_bytes()).hexdigest(),
    }
    assert {"read", "driger", "lasso", "report"} <= record["seconds"].keys()
    assert [(entry["reason"], entry["count"]) for entry in record["left_out"]] == [("empty", 16)]


def test_without_training_there_are_scores_and_plates(command, screen):
    assert command(*FILES, "report=false")[0] == 0
    (folder,) = Path("results").iterdir()
    assert {path.name for path in folder.iterdir()} == {
        "scores.csv",
        "controls.csv",
        "plates.csv",
        "wells.parquet",
        "run.json",
    }


@pytest.mark.parametrize("name", ["a, b=c [µ] (1) it's.csv", "[x]", "1E5", "1.10", "007", "${x}", "{a:b}", "a\\b"])
def test_paths_arrive_as_typed(command, screen, name):
    Path("wells.csv").rename(name)
    assert command("experiment=mram", f"input={name}", "layout=layout.csv", "out=1.50", "report=false")[0] == 0
    assert json.loads(Path("1.50/run.json").read_text())["inputs"][0]["path"] == name


def test_a_value_that_is_printed_is_taken_back_as_it_was(command, monkeypatch):
    names = ["a, b", "[x]", "open (", "${x}", "it's", '"a", b', "'q'", "null", "1E5", "007", " a:b", "Area [µm]"]
    taken = []
    monkeypatch.setattr(runner, "run", lambda config: taken.append(config) or sys.exit())
    for name in ("a, b", "[x]", "${x}", "'q'", "null"):
        keys = {"input": names, "out": name, "features": tuple(names), "columns": {"gene": name}, "patience": None}
        keys |= {"readouts": dict(zip(names, reversed(names), strict=True)), "lambdas": (0.1, 1e-7), "report": False}
        with pytest.raises(SystemExit):
            command("experiment=mram", *(f"{key}={as_typed(value)}" for key, value in keys.items()))
        assert {key: getattr(taken[-1], key) for key in keys} == keys


def test_lists_globs_and_maps(command, screen):
    arguments = ("features=[DNA feature 1,gh2ax*]", "readouts={DNA*:size [µm]}", "lambdas=[0.1,1e-2]", "patience=null")
    assert command(*FILES, "training=kn*.txt", *arguments, "out=out")[0] == 0
    assert list(pd.read_csv("out/scores.csv")) == ["gene", "gH2AX feature 1", "DNA feature 1"]
    assert set(pd.read_csv("out/profiles.csv")["readout"]) == {"size [µm]", "other"}
    assert pd.read_csv("out/path.csv")["lambda"].tolist() == [0.1, 0.01]


def test_a_saved_analysis(command, screen):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/ours.yaml").write_text(
        "# @package _global_\ndefaults: [mram, _self_]\ninput: wells.csv\nweighting: unit\n"
    )
    assert command("--config-dir", "mine", "experiment=ours", "out=out-${weighting}", "report=false")[0] == 0
    assert Path("out-unit/scores.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["input=nowhere.csv"], "input=nowhere.csv: no such file"),
        (["columns.gene=Symbol"], "columns.gene=Symbol: the input or layout has no such column"),
        (["features=Area"], "features=Area matches no column"),
        (["layout=two_roles.csv"], "gives well P1-1 A01 two roles ('sample', 'negative')"),
        (["layout=other_plates.csv"], "the layout matches no well"),
        (["layout=known.txt"], "the layout has no well column"),
        (["training=few.txt"], "training set 'few' has 2 of the screen's 56 genes"),
        (["training=known.txt", "training_set=other"], "training_set=other matches no gene set"),
        (["trainig=known.txt"], "did you mean 'training'?"),
        (["+typo=1"], "there is no key 'typo'"),
        (["columns.genes=x"], "did you mean 'gene'?"),
        (["normalize=z"], "choose from auto, samples, controls, bscore, none"),
        (["seed=x"], "give a whole number"),
        (["folds=1"], "give 2 or more"),
        (["device=gpu"], "choose auto, cpu, cuda"),
        ([f"device=cuda:{torch.cuda.device_count()}"], "set device=cpu"),
        (["experiment=mramm"], "did you mean 'mram'?"),
        (["training"], "write settings as key=value"),
        (["input=null"], "layout is set but input is not"),
        (["out=wells.csv"], "is a file"),
        (["out=wells.csv/below"], "Not a directory"),
        (["out=."], "set overwrite=true"),
        (["out="], "out is empty"),
        (["cluster=slrum"], "did you mean 'slurm'?"),
        (["cluster=slurm", "cluster.partiton=a"], "there is no key 'cluster.partiton'"),
        (["cluster=slurm", "seed=1,2", "input=nowhere.csv"], "jobs 0, 1: input=nowhere.csv: no such file"),
        (["-m", "seed=range(0)"], "the sweep has no job"),
        (["-m", "seed=1,2", "--cfg", "job"], "seed=1,2 gives several values"),
        (["-m", "seed=1,2", "hydra.sweep.subdir=${seed}"], "write 'out=run-${seed}'"),
        (["-m", "seed=interval(0,1)"], "has no list of values"),
        (["hydra.job.chdir=true"], "hydra.job.chdir would have no effect"),
        (["--config-dir", "nowhere"], "no such folder"),
        (["--verbose"], "unrecognized arguments: --verbose"),
        (["-m", "seed=1,2", "typo=1"], "jobs 0, 1: there is no key 'typo'"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(command, screen, arguments, message):
    pd.concat([screen.layout, screen.layout[:1].assign(role="negative")]).to_csv("two_roles.csv", index=False)
    screen.layout.assign(plate="X" + screen.layout["plate"]).to_csv("other_plates.csv", index=False)
    Path("few.txt").write_text("GENE01\nGENE02\nTP53\n")
    before = set(Path().iterdir())
    status, said, error = command(*FILES, *arguments)
    assert (status, said, error.count("\n")) == (2, "", 1)
    assert message in error
    assert set(Path().iterdir()) == before


def test_hydras_other_spellings(command, screen):
    assert command("+experiment=mram", *FILES[1:], "report=false", "hydra.run.dir=there")[0] == 0
    assert Path("there/scores.csv").exists()
    assert command("--version")[1] == f"hcs_torch {__version__}\n"
    assert "complete -o" in command("-sc", "install=bash")[1]


def test_the_function_refuses_a_wrong_key_too():
    with pytest.raises(InputError, match="did you mean 'normalize'"):
        mram(normalise="bscore")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_help_and_docs_explain_every_key(command, name):
    assert name in command()[1]
    said = command(f"experiment={name}", "--help")[1]
    docs = ROOT / "docs"
    pages = "".join(page.read_text() for page in docs.rglob(f"{name}.md")) + (docs / "command.md").read_text()
    assert [
        key.name for key in fields(EXPERIMENTS[name]) if f"  {key.name}=" not in said or f"`{key.name}" not in pages
    ] == []


def python(script, folder):
    """Run ``script`` in a new process, in which ``command`` is as it is here."""
    head = "import sys; from hcs_torch.command.cli import main, script; from hcs_torch.experiments import EXPERIMENTS\n"
    head += "def command(*arguments):\n    sys.argv[1:] = arguments\n    return main()\n"
    line = [sys.executable, "-c", head + textwrap.dedent(script)]
    return subprocess.run(line, capture_output=True, text=True, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)})


def test_help_and_refusals_come_before_torch(tmp_path):
    script = """
        from dataclasses import fields
        open("there.tif", "w").close()
        for name, kind in EXPERIMENTS.items():
            assert command(f"experiment={name}", "--help") == 0
            missing = [f"{key.name}=nowhere.csv" for key in fields(kind) if key.metadata["files"]]
            for wrong in ("typo=1", "seed=x", "out=.", *missing):
                assert command(f"experiment={name}", "input=there.tif", wrong) == 2
                assert not {"torch", "pandas"} & set(sys.modules), (name, wrong)
    """
    done = python(script, tmp_path)
    assert done.returncode == 0, done.stderr[-500:]


def test_ctrl_c_in_the_first_instant_is_one_line(tmp_path):
    script = """
        import runpy, sys
        def interrupt(event, arguments):
            if event == "import" and arguments[0].startswith(("hcs_torch.experiments", "hcs_torch.run")):
                raise KeyboardInterrupt
        sys.addaudithook(interrupt)
        runpy.run_module("hcs_torch", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (130, "error: interrupted; finished results are whole\n")


def test_no_experiment_opens_a_network_connection(tmp_path):
    script = """
        events = []
        sys.addaudithook(lambda event, _: event.startswith("socket.") and events.append(event))
        for name in EXPERIMENTS:
            assert command(f"experiment={name}", f"out={name}", "device=cpu") == 0
            assert not set(events) - {"socket.gethostname"}, (name, events)
    """
    done = python(script, tmp_path)
    assert done.returncode == 0, done.stderr[-500:]


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_sigterm_leaves_earlier_results_as_they_were(command, screen):
    assert command(*FILES, "out=out", "report=false")[0] == 0
    before = everything("out")
    script = f"""
        import os
        def end_while_writing(event, arguments):
            if event == "open" and str(arguments[0]).endswith(".unfinished/scores.csv"):
                os.kill(os.getpid(), {signal.SIGTERM:d})
        sys.addaudithook(end_while_writing)
        sys.argv[1:] = [*{FILES}, "out=out", "overwrite=true", "seed=1"]
        sys.exit(script())
    """
    done = python(script, ".")
    assert (done.returncode, done.stderr) == (130, "error: interrupted; finished results are whole\n")
    assert everything("out") == before


@pytest.mark.parametrize("room", [0, 3000, 1 << 20], ids=["csv", "parquet", "report"])
def test_a_full_disk_leaves_earlier_results_as_they_were(command, screen, room):
    assert command(*FILES, "out=out", "report=false")[0] == 0
    before, limits = everything("."), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        runs = [command(*FILES, f"out={out}", "overwrite=true", "seed=1", "device=cpu") for out in ("out", "new")]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(status, error.count("\n"), "free space" in error) for status, _, error in runs] == [(2, 1, True)] * 2
    assert everything(".") == before


def test_progress_shows_in_a_log_only_when_asked(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for enabled in (False, True):
        with progress.shown(enabled), progress.task("Working", 4) as advance:
            advance(1)
    assert capsys.readouterr().err == "Working: 25%\n"


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
def test_a_primary_config_of_the_users(command, mram, flag):
    Path("mine").mkdir()
    Path("mine/top.yaml").write_text("defaults: [config, _self_, {override experiment: mram}]\nout: top\n")
    assert command(flag, "mine", "--config-name", "top", *mram[1:], "cluster=slurm", "cluster=null")[0] == 0
    assert Path("top/scores.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["experiment=unclosed"], "unclosed.yaml"),
        (["experiment=unclosed", "--cfg", "job"], "not valid YAML"),
        (["experiment=headless"], "# @package _global_"),
        (["experiment=null"], "no experiment is chosen"),
        (["method=[a]"], "no experiment is chosen"),
        (["-sc", "install=tcsh"], "install=bash"),
        (["-m", "experiment=mram", "seed=range(0,3,0)"], "seed has no list of values"),
        (["-m", "experiment=mram", "out=[a,b]"], "give one value"),
    ],
)
def test_a_mistake_in_a_config_is_one_line(command, arguments, message):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/unclosed.yaml").write_text("# @package _global_\nfeatures: [a\n")
    Path("mine/experiment/headless.yaml").write_text("defaults: [mram, _self_]\nseed: 1\n")
    status, _, error = command("--config-dir", "mine", *arguments)
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
