"""The emulator catches what it is there to catch."""

import math

import pytest
import torch

from hcs_torch.ops.products import inner
from tests.gpu.emulator import EmulatedGpu


@pytest.fixture
def gpu():
    with EmulatedGpu(megabytes=1) as gpu:
        yield gpu


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + torch.ones(4),
        lambda x: x[1:].numpy(),
        lambda x: torch.ones(4)[x.long()],
        lambda x: x.long() @ x.long(),
        lambda x: x.repeat(1 << 18),
        lambda x: x.median(0),
        lambda x: x.long().bincount(x),
        lambda x: (x * torch.nan).copysign(-x).nanquantile(0.5),
    ],
)
def test_it_refuses_what_cuda_refuses(gpu, call):
    x = torch.ones(4, device="cuda")
    with pytest.raises((RuntimeError, TypeError)):
        call(x)


@pytest.mark.parametrize(
    ("call", "waits"),
    [
        (lambda x: (x.float() * 2).sum(), 0),
        (lambda x: x[x.long()], 0),
        (lambda x: x.sum().item(), 1),
        (lambda x: bool(x.any()), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x[[0, 1]], 1),
        (lambda x: x[: x.long().sum()], 1),
        (lambda x: x.cpu().to(x.device), 2),
    ],
)
def test_it_counts_synchronising_calls(gpu, call, waits):
    call(torch.ones(4, device="cuda"))
    assert gpu.synchronisations.total() == waits


def test_scattered_floats_add_in_any_order(gpu):
    values = torch.linspace(-3, 3, 999, device="cuda").exp()
    sums = {values.new_zeros(1).index_add(0, (values < 0).long(), values).item() for _ in range(9)}
    assert len(sums) > 1


def test_only_a_stable_sort_keeps_ties_in_order(gpu):
    tied = torch.zeros(3, device="cuda")
    assert tied.argsort(stable=True).tolist() == [0, 1, 2] != tied.argsort().tolist()


@pytest.mark.parametrize(("length", "sign", "place"), [(129, -1, 0), (128, -1, -1), (129, 1, -1)])
def test_a_long_sort_puts_a_nan_with_its_sign_bit_first(gpu, length, sign, place):
    values = torch.arange(float(length))
    values[5] = math.copysign(math.nan, sign)
    assert values.cuda().sort().values[place].isnan()
    assert values.cuda().argsort(stable=True, descending=True)[-1 - place] == 5
    assert values.cuda().topk(length).indices[-1 - place] == 5


def test_a_cast_to_integers_saturates(gpu):
    assert torch.tensor([math.inf, 1e10, 2.5, -1e10], device="cuda").int().tolist() == [2**31 - 1] * 2 + [2, -(2**31)]


def test_the_cpus_own_products_still_run_beside_it(gpu):
    assert (inner(torch.ones(200, 200), torch.ones(200, 200)) == 200).all()
