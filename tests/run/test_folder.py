import errno
import fcntl
import itertools
import json
import os
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from hcs_torch import InputError
from hcs_torch.io import records
from hcs_torch.io.records import read_record
from hcs_torch.run.folder import PARTS, staged
from hcs_torch.run.lock import reserved
from hcs_torch.run.ownership import checksums


def write(out, names, overwrite=False, experiment="mram", inputs=(), fail=False, job=None):
    text = "new" if overwrite else "old"
    with staged(out, experiment, overwrite, inputs, job) as staging:
        if not (job and (staging / PARTS / "0").exists()):  # or it carries on
            for name in names:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_text(text)
            (staging / PARTS).mkdir(exist_ok=True)
            (staging / PARTS / "0").touch()
        if fail:
            raise KeyboardInterrupt
        outputs = [name.partition("/")[0] for name in names]
        record = {"format_version": 1, "experiment": experiment, "outputs": outputs, "text": text}
        record["checksums"] = checksums(staging, outputs)
        (staging / "run.json").write_text(json.dumps(record))
        return staging.parent


def contents(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.name != "run.json"]
    return {str(path): (folder / path).read_text() for path in paths}


def test_overwrite_replaces_only_the_runs_own_files(tmp_path):
    write(tmp_path, ["a.csv", "b.csv"])
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="overwrite=true"):
        write(tmp_path, ["a.csv"])
    write(tmp_path, ["a.csv"], overwrite=True)
    assert contents(tmp_path) == {"a.csv": "new", "notes.txt": "mine"}


def test_a_failed_run_leaves_nothing_and_keeps_earlier_results(tmp_path):
    write(tmp_path, ["a.csv"])
    for out in (tmp_path, tmp_path / "new" / "deep"):
        with pytest.raises(KeyboardInterrupt):
            write(out, ["a.csv"], overwrite=True, fail=True)
    assert contents(tmp_path) == {"a.csv": "old"}


@pytest.mark.parametrize(
    ("earlier", "message"), [({"experiment": "other"}, "results of other"), ({"format_version": 2}, "newer")]
)
def test_other_results_are_never_replaced(tmp_path, earlier, message):
    write(tmp_path, ["a.csv"])
    (tmp_path / "run.json").write_text(json.dumps(read_record(tmp_path) | earlier))
    with pytest.raises(InputError, match=message):
        write(tmp_path, ["a.csv"], overwrite=True)
    assert contents(tmp_path) == {"a.csv": "old"}


def test_an_input_is_never_replaced(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path, ["a.csv"], overwrite=True, inputs=[tmp_path / "a.csv"])
    assert contents(tmp_path) == {"a.csv": "mine"}


@pytest.mark.parametrize("name", ["b.csv", "run.json"])
def test_a_file_that_only_has_an_outputs_name_is_never_replaced(tmp_path, name):
    write(tmp_path, ["a.csv"])
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        write(tmp_path, ["a.csv", "b.csv"], overwrite=True)
    assert [(tmp_path / own).read_text() for own in ("a.csv", name)] == ["old", "mine"]


@pytest.mark.parametrize("job", [None, "resumable"])
def test_an_interrupt_or_a_kill_at_any_step_leaves_one_whole_run(tmp_path, monkeypatch, job):
    """A copy taken before each change on disk is what a kill would leave, also while the interrupt is tidied up."""
    names = {"old": ["a.csv", "b.csv", "cells/0"], "new": ["a.csv", "c.csv", "cells/1"]}
    whole = {text: dict.fromkeys(own, text) | {"notes.txt": "mine"} for text, own in names.items()}

    def results(folder):
        return {name: text for name, text in contents(folder).items() if not name.startswith(".unfinished")}

    def watched(change):
        def step(*arguments, **options):
            left.append(shutil.copytree(out, tmp_path / f"killed {stop} {len(left)}"))
            if len(left) == stop:
                raise KeyboardInterrupt
            return change(*arguments, **options)

        return step

    for stop in itertools.count(1):
        out, left = write(tmp_path / str(stop), names["old"]), []
        (out / "notes.txt").write_text("mine")
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for change in ("replace", "unlink", "rmdir"):
                patch.setattr(os, change, watched(getattr(os, change)))
            write(out, names["new"], overwrite=True, job=job)
        assert read_record(out)
        for folder in (out, *left[stop:]) if stop <= len(left) else left:
            if not read_record(folder):  # any run aimed at it puts the earlier one back, even one that is refused
                with pytest.raises(InputError, match="already holds"):
                    write(folder, [])
            assert results(folder) == whole[read_record(folder)["text"]]
            write(folder, names["new"], overwrite=True, job=job)
            assert contents(folder) == whole["new"]
        if stop > len(left):
            break
    assert stop > 8


def test_two_runs_cannot_share_a_folder(tmp_path):
    with reserved(tmp_path), pytest.raises(InputError, match="another run"):
        write(tmp_path, ["a.csv"])
    assert not any(tmp_path.iterdir())


def test_a_run_that_starts_as_another_ends_does_not_share_with_a_third(tmp_path, monkeypatch):
    def late(*arguments):  # the second run has opened the lock, but not yet taken it
        monkeypatch.undo()
        first.close()
        return fcntl.flock(*arguments)

    with ExitStack() as first, ExitStack() as others, pytest.raises(InputError, match="another run"):
        first.enter_context(reserved(tmp_path))
        monkeypatch.setattr(fcntl, "flock", late)
        for _ in range(2):
            others.enter_context(reserved(tmp_path))


def test_a_record_of_version_1_opens_and_its_run_is_replaced(tmp_path):
    shutil.copy(Path(__file__).with_name("run_v1") / "run.json", tmp_path)  # by release 0.1.0; never make it again
    record = read_record(tmp_path)
    assert (record["experiment"], record["config"]["draws"], record["left_out"][0]["count"]) == ("mram", 100, 16)
    for name in record["outputs"]:
        (tmp_path / name).write_text("old")
    write(tmp_path, ["scores.csv"], overwrite=True)
    assert contents(tmp_path) == {"scores.csv": "new"}


def test_what_a_kill_left_is_cleared(tmp_path):
    (tmp_path / ".unfinished").mkdir()
    (tmp_path / ".unfinished" / "half.csv").write_text("half")
    write(tmp_path, ["a.csv"])
    assert contents(tmp_path) == {"a.csv": "old"}


def test_default_folders_are_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({write(None, ["a.csv"]) for _ in range(3)}) == 3


def without_checksums(folder):
    """Make the run in ``folder`` one of an earlier release, which ended a minute ago."""
    record = read_record(folder)
    del record["checksums"]
    record["started"] = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(time.time() - 100))
    (folder / "run.json").write_text(json.dumps(record))
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 60,) * 2)


@pytest.mark.parametrize("earlier_release", [False, True])
@pytest.mark.parametrize("names", [["a.csv", "sheet.csv"], ["a.csv"]], ids=["written again", "dropped"])
def test_an_output_that_the_user_changed_is_never_replaced(tmp_path, earlier_release, names):
    write(tmp_path, ["a.csv", "sheet.csv"])
    if earlier_release:
        without_checksums(tmp_path)
    (tmp_path / "sheet.csv").write_text("bad")
    with pytest.raises(InputError, match=r"^sheet\.csv in .* changed"):
        write(tmp_path, names, overwrite=True)
    assert contents(tmp_path) == {"a.csv": "old", "sheet.csv": "bad"}
    (tmp_path / "sheet.csv").rename(tmp_path / "labels.csv")
    write(tmp_path, names, overwrite=True)
    assert contents(tmp_path) == dict.fromkeys(names, "new") | {"labels.csv": "bad"}


def test_earlier_outputs_are_read_once_and_a_change_that_hides_its_time_still_counts(tmp_path, monkeypatch):
    write(tmp_path, ["a.csv"])
    monkeypatch.setattr(records, "TICK_SECONDS", 0)
    read, output = [], tmp_path / "a.csv"
    monkeypatch.setattr(records, "_sha256", lambda path, sha256=records._sha256: read.append(path) or sha256(path))
    write(tmp_path, ["a.csv"], overwrite=True)
    assert read.count(output) == 1
    before = output.stat()
    with pytest.raises(InputError, match="changed"), staged(tmp_path, "mram", True, ()):
        while output.stat().st_ctime_ns == before.st_ctime_ns:  # the tick that was waived above
            output.write_text("bad")
        os.utime(output, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert contents(tmp_path) == {"a.csv": "bad"}


def test_a_change_during_the_next_run_counts_too(tmp_path):
    write(tmp_path, ["a.csv"])
    with pytest.raises(InputError, match="changed"), staged(tmp_path, "mram", True, ()):
        (tmp_path / "a.csv").write_text("mine")
    assert contents(tmp_path) == {"a.csv": "mine"}


@pytest.mark.parametrize("earlier_release", [False, True])
@pytest.mark.parametrize("names", [["masks/2.tif"], ["a.csv"]], ids=["written again", "dropped"])
def test_a_users_files_in_a_runs_subfolder_stay(tmp_path, earlier_release, names):
    write(tmp_path, ["masks/P1/A01_f1_masks.tif", "pictures/part-0.arrow"])
    mine = ["masks/P1/outline.tif", "masks/P1/A02_f1_masks.tif", "masks/P1/A03_f1_masks.tif"]
    (tmp_path / mine[0]).write_text("mine")
    if earlier_release:
        without_checksums(tmp_path)
    for name in mine[1:]:
        (tmp_path / name).write_text("mine")
    os.utime(tmp_path / mine[2], (time.time() - 86_400,) * 2)  # a file that is moved in keeps its time
    for _ in range(2):
        write(tmp_path, names, overwrite=True)
        assert contents(tmp_path) == {names[0]: "new"} | dict.fromkeys(mine, "mine")
    assert not (tmp_path / "pictures").exists()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with reserved(tmp_path), pytest.raises(InputError, match=r"has no locks .* delete .*marker"):
        write(tmp_path, ["a.csv"])
    write(tmp_path, ["a.csv"])
    assert contents(tmp_path) == {"a.csv": "old"}
