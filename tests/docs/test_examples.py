"""The docs' examples run as they are written, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import hcs_torch
from hcs_torch.experiments import EXPERIMENTS
from tests.docs.workspaces import make_workspace

ROOT = Path(__file__).parents[2]
PAGES = {"README": ROOT / "README.md"} | {
    path.relative_to(ROOT / "docs").with_suffix("").as_posix(): path for path in sorted(ROOT.glob("docs/**/*.md"))
}


def examples(page, real_data):
    """The language and text of each example that calls the product, on real data or not."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    calls = [(language, code) for language, code in blocks if language == "python" or "experiment=" in code]
    return [(language, code) for language, code in calls if ("HCS_DATA" in code) == real_data]


def command_lines(code):
    """Each command's arguments, as a shell hands them over."""
    lines = re.findall(r"^(?:hcs-torch|scripts/run)((?:\\\n|.)*)", code, re.MULTILINE)
    for line in lines:
        words = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, text=True, check=True)
        yield [word for word in words.stdout.split("\0") if word]


def without_slurm(arguments):
    """The same sweep in this process, in fewer shards; the tests marked slurm submit it."""
    kept = [word.replace("16", "2") for word in arguments if not word.startswith("cluster")]
    return ["-m", *kept] if "cluster=slurm" in arguments else arguments


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, real_data=False)])
def test_examples(page, command):
    variables = {"hcs_torch": hcs_torch, **make_workspace(PAGES[page].stem)}
    for language, code in examples(page, real_data=False):
        if language == "python":
            exec(code, variables)
        for arguments in command_lines(code):
            for word in arguments:
                if word.startswith("out="):  # two examples may be alternatives
                    shutil.rmtree(word.removeprefix("out="), ignore_errors=True)
            status, _, errors = command(*without_slurm(arguments))
            assert status == 0, (arguments, errors)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, real_data=True)])
def test_examples_on_real_data(page, command, data, tmp_path):
    for _, code in examples(page, real_data=True):
        os.chdir(re.match(r"cd (\S+)", code)[1].replace("$HCS_DATA", str(data)))
        for arguments in command_lines(code.replace("=/tmp/", f"={tmp_path}/")):
            assert any(word.startswith(f"out={tmp_path}") for word in arguments), "it would write among the data"
            status, _, errors = command(*arguments)
            assert status == 0, (arguments, errors)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], name


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_guide_is_short_and_leads_to_its_picture_and_its_reference(name):
    guide = PAGES[name].read_text()
    assert len(guide.split()) < 1000
    assert f"](pictures/{name}.png)" in guide
    assert f"](reference/{name}.md" in guide
