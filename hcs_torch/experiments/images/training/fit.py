"""The loss, and the steps that lower it."""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from hcs_torch.experiments.images.training.crops import Batch, Sampler
from hcs_torch.ops.morphology.network import Layer, Maps, NucleusNetwork

NEW_RATE, TUNING_RATE = 0.005, 0.0003  # learning rates: for random weights, and for trained ones
WEIGHT_DECAY = 0.05
WARM_UP, COOL_DOWN = 0.01, 0.7  # shares of the steps in which the rate rises from 0, and falls to 0
RIM_WEIGHT, OFFSET_WEIGHT = 0.5, 2.0  # in the loss, beside that of lying in a nucleus


def loss(maps: Maps, batch: Batch) -> Tensor:
    """Cross-entropy for the nuclei and their rims, plus the offsets' error in radii."""
    inside = functional.binary_cross_entropy_with_logits(maps.inside, batch.inside, batch.weight)
    rim = functional.binary_cross_entropy_with_logits(maps.rim, batch.rim, batch.weight)
    miss = ((maps.offsets - batch.offsets).square().sum(1) + 0.01).sqrt()
    return inside + RIM_WEIGHT * rim + OFFSET_WEIGHT * (miss * (batch.inside * batch.weight / batch.radius)).mean()


def new_network() -> NucleusNetwork:
    """A network with random weights and batch normalization."""
    network = NucleusNetwork()
    for layer in _layers(network):
        layer.normalization = nn.BatchNorm2d(layer.convolution.out_channels, momentum=0.02)
    return network


def folded(network: NucleusNetwork) -> NucleusNetwork:
    """A copy whose convolutions do the batch normalization's work."""
    network = copy.deepcopy(network).eval()
    for layer in _layers(network):
        if isinstance(layer.normalization, nn.BatchNorm2d):
            layer.convolution = fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.normalization = nn.Identity()
    return network


def _layers(network: NucleusNetwork) -> list[Layer]:
    return [module for module in network.modules() if isinstance(module, Layer)]


def train(network: NucleusNetwork, sampler: Sampler, steps: int, rate: float, bfloat16: bool) -> Iterator[float]:
    """Change ``network`` step by step, and yield each step's loss.

    Muon moves the 3 x 3 kernels, which it takes as matrices, and AdamW the rest.
    """
    network.train().requires_grad_().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device = network.head.weight.device
    kernels = [layer.convolution.weight for layer in _layers(network)]
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    others = [weights for weights in network.parameters() if all(weights is not kernel for kernel in kernels)]
    optimizers = [
        torch.optim.Muon(matrices, rate, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=0, fused=True),
    ]
    for step in range(steps):
        batch = Batch(*(part.to(device) for part in sampler.batch()))
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            maps = network(batch.images)
        error = loss(maps, batch)
        network.zero_grad()
        error.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(
                (step + 1) / steps / WARM_UP, (1 - step / steps) / COOL_DOWN, 1
            )
            optimizer.step()
        yield error.item()


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, with a row for each output, of a kernel whose channels are last."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
