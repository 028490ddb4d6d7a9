"""What every public op promises, whatever it computes."""

import dataclasses
import doctest
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import torch

from hcs_torch import InputError, functional
from tests.functional.cases import CASES
from tests.gpu.emulator import EmulatedGpu

every_op = pytest.mark.parametrize("name", CASES)


def tensors_of(name, device="cpu", dtype=torch.float32):
    made = {key: torch.tensor(array, device=device) for key, array in CASES[name].tensors.items()}
    return {key: tensor.to(dtype) if tensor.is_floating_point() else tensor for key, tensor in made.items()}


def call(name, tensors, **settings):
    """The tensors that it returns."""
    result = getattr(functional, name)(**tensors, **CASES[name].settings | settings)
    if dataclasses.is_dataclass(result):
        result = vars(result)
    parts = result.values() if isinstance(result, dict) else result if isinstance(result, tuple) else [result]
    return [part for part in parts if isinstance(part, torch.Tensor)]


@cache
def expected(name):
    return call(name, tensors_of(name))


def assert_close(found, wanted, tolerance=0):
    found = [part.cpu() for part in found]
    torch.testing.assert_close(found, wanted, rtol=tolerance, atol=tolerance, equal_nan=True, check_dtype=False)


@pytest.mark.parametrize("name", functional.__all__)
def test_it_has_an_example_and_is_in_the_manual(name):
    assert doctest.DocTestParser().get_examples(getattr(functional, name).__doc__)
    assert f"`{name}(" in (Path(__file__).parents[2] / "docs/functional.md").read_text()


@every_op
def test_it_answers_on_the_device_of_its_inputs_and_leaves_them_alone(name, device):
    given = tensors_of(name, device)
    found = call(name, given)
    assert {part.device.type for part in found} == {device}
    assert_close(found, expected(name), 2e-3)
    assert_close(given.values(), list(tensors_of(name).values()))


@every_op
def test_it_takes_strided_tensors_that_need_a_gradient(name):
    given = {
        key: torch.stack([tensor.transpose(0, -1)] * 2, -1)[..., 0].transpose(0, -1)
        for key, tensor in tensors_of(name).items()
    }
    found = call(name, {key: tensor.requires_grad_(tensor.is_floating_point()) for key, tensor in given.items()})
    assert not any(part.requires_grad for part in found)
    assert_close(found, expected(name), 2e-3)


@every_op
def test_narrow_floats_are_widened_and_float64_is_taken(name):
    narrow = tensors_of(name, dtype=torch.bfloat16)
    widened = {key: tensor.float() if tensor.is_floating_point() else tensor for key, tensor in narrow.items()}
    assert_close(call(name, narrow), call(name, widened))
    assert_close(call(name, tensors_of(name, dtype=torch.float64)), expected(name), 2e-3)


@contextmanager
def a_training_scripts_settings():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.set_default_dtype(torch.float64)
    torch.set_deterministic_debug_mode("error")
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            yield
    finally:
        torch.set_deterministic_debug_mode("default")
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(threads)


@every_op
def test_the_callers_modes_change_nothing(name):
    given, wanted = tensors_of(name), expected(name)
    with a_training_scripts_settings():
        found = call(name, given)
    assert_close(found, wanted, 1e-3)


def test_threads_do_not_disturb_each_other():
    names = [name for name in CASES for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda name: call(name, tensors_of(name)), names))
    for name, found in zip(names, results, strict=True):
        assert_close(found, expected(name), 1e-4)


@every_op
def test_a_wrong_tensor_is_refused_by_its_name(name):
    given = tensors_of(name)
    for key, tensor in given.items():
        wrong = [tensor.tolist(), tensor.to("meta"), tensor[:0], tensor.to(torch.complex64)]
        wrong += [torch.full(tensor.shape, torch.inf)]
        for value in wrong:
            with pytest.raises(InputError, match=rf"\b{key}\b"):
                call(name, given | {key: value})


@every_op
def test_a_wrong_setting_is_refused_by_its_name(name):
    for key, value in CASES[name].refused.items():
        with pytest.raises(InputError, match=key):
            call(name, tensors_of(name), **{key: value})


def test_tensors_must_agree_in_shape_and_device():
    values, gene = tensors_of("driger").values()
    with pytest.raises(InputError, match=r"values must have the shape \(features, reagents\), not \(150,\)"):
        functional.driger(values[0], gene)
    with pytest.raises(InputError, match="gene has 149 reagents, but values has 150"):
        functional.driger(values, gene[1:])
    with EmulatedGpu(), pytest.raises(InputError, match="gene is on cpu, but values is on cuda:0"):
        functional.driger(values.cuda(), gene)
