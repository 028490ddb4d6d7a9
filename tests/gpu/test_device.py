"""A GPU that is there but cannot run, and settings that two threads share."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hcs_torch import InputError
from hcs_torch.ops import blocks
from hcs_torch.ops.device import CPU, choose_device, device_for_run, full_precision
from tests.gpu.emulator import EmulatedGpu

ADVICE = "\nCUDA kernel errors might be asynchronously reported at some other API call."
FAULTS = {  # as torch words them, and a part of the remedy
    "V100": (f"CUDA error: no kernel image is available for execution on the device{ADVICE}", "GPU's generation"),
    "busy": (f"CUDA error: CUDA-capable device(s) is/are busy or unavailable{ADVICE}", "job that holds it"),
    "full": (f"CUDA error: out of memory{ADVICE}", "jobs that fill it"),
    "driver": (
        "The NVIDIA driver on your system is too old (found version 12040). Please update.",
        "update the NVIDIA",
    ),
    "other": ("CUDA error: uncorrectable ECC error encountered", "nvidia-smi"),
}


@pytest.fixture
def faults(monkeypatch):
    """A node whose GPUs fail with the messages that the test appends; None is one that works."""
    messages, ones = [], torch.ones

    def first_tensor(*shape, device=None, **settings):
        if device is not None and device.type == "cuda" and (message := messages[device.index or 0]):
            warnings.warn("Found GPU0 which is of CUDA capability 7.0.", stacklevel=1)
            raise RuntimeError(message)
        return ones(*shape, device=device, **settings)

    with EmulatedGpu(), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "device_count", lambda: len(messages))
        patch.setattr(torch.cuda, "is_available", lambda: any(message != FAULTS["driver"][0] for message in messages))
        patch.setattr(torch, "ones", first_tensor)
        yield messages


@pytest.mark.parametrize(("message", "remedy"), FAULTS.values(), ids=FAULTS)
def test_auto_takes_the_cpu_and_says_why_and_a_named_gpu_is_one_line(faults, message, remedy):
    faults.append(message)
    notes = []
    with device_for_run("auto", notes.append) as device:
        assert device == CPU
    with pytest.raises(InputError, match=r"^device=cuda, but .* or set device=cpu$") as refusal:
        choose_device("cuda")
    for text in (*notes, str(refusal.value)):
        assert remedy in text and message[:25] in text and "\n" not in text
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("gpus", "taken"), [([], "cpu"), ([None, None], "cuda"), ([FAULTS["busy"][0], None], "cuda:1")]
)
def test_auto_takes_the_first_gpu_that_works_without_a_word(faults, gpus, taken):
    faults.extend(gpus)
    with device_for_run("auto", pytest.fail) as device:
        assert device == torch.device(taken)


def test_a_gpu_that_comes_free_is_for_the_next_run(faults):
    faults.append(FAULTS["busy"][0])
    with device_for_run("auto", lambda why: None):
        faults[0] = None
        assert choose_device("auto") == CPU
    assert choose_device("auto").type == "cuda"


def test_a_driver_that_only_warns_is_named_too(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    warning = f"CUDA initialization: {FAULTS['driver'][0]}"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(warnings.warn(warning, stacklevel=1)))
    with pytest.raises(InputError, match="update the NVIDIA driver"):
        choose_device("cuda")


def test_a_cap_holds_for_its_threads_workers_and_for_no_other_thread():
    with blocks.capped(1), ThreadPoolExecutor(1) as stranger, blocks.thread_pool(1) as worker:
        assert worker.submit(blocks.budget, CPU).result() == 1 << 20
        assert stranger.submit(blocks.budget, CPU).result() == blocks.CPU_BYTES


def test_tf32_comes_back_only_when_the_last_thread_has_left(request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    second_in, first_out = threading.Event(), threading.Event()

    def second():
        with full_precision():
            second_in.set()
            first_out.wait(60)
            return torch.get_float32_matmul_precision()

    with ThreadPoolExecutor(1) as pool:
        with full_precision():
            inside = pool.submit(second)
            second_in.wait(60)
        first_out.set()
    assert (inside.result(), torch.get_float32_matmul_precision()) == ("highest", "high")
