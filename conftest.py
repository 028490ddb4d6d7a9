"""Fixtures for every test."""

import os
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode

from hcs_torch.command.cli import main
from tests.gpu.emulator import EmulatedGpu
from tests.report.reader import Reader, open_chromium

HAS_GPU = torch.cuda.is_available()


@pytest.fixture(params=["cpu", "cuda"], ids=["cpu", "cuda" if HAS_GPU else "emulated-cuda"], scope="session")
def device(request):
    """The CPU, then the GPU. Where there is none, the emulator stands in for it."""
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with EmulatedGpu() if "emulated-cuda" in item.name else nullcontext():
        return (yield)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("HCS_DATA", ""))
    if not (folder / "arrayed").is_dir():
        pytest.skip("HCS_DATA does not name the folder of real data")
    return folder.resolve()


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command in this process, from an empty folder: (exit status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hcs-torch", *map(str, arguments)])
        return (main(), *capsys.readouterr())

    return run


class _NoStrayTensors(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        devices = {leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor)}
        assert "meta" not in devices, f"{function.__name__} got a tensor that was made without device="
        return function(*args, **(kwargs or {}))


@pytest.fixture
def no_stray_tensors():
    """Fail on any tensor that does not take its device from the inputs, as a GPU would."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # modes do not reach other threads
    with _NoStrayTensors(), torch.device("meta"):
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def _chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield open_chromium(driver, path)


@pytest.fixture
def read_report(_chromium):
    """Open a run's report as a :class:`Reader`, offline on a laptop's screen. A console error or a request fails."""
    page, problems = _chromium.new_page(offline=True, viewport={"width": 1366, "height": 768}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url)
    )

    def show(folder):
        page.goto((Path(folder) / "report.html").resolve().as_uri())
        reader = Reader(page)
        reader.wait()
        return reader

    yield show
    page.close()
    assert not problems
