"""The weights of the network that finds nuclei."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from hcs_torch.errors import InputError
from hcs_torch.ops.device import CPU
from hcs_torch.ops.morphology.network import NucleusNetwork

SHIPPED = Path(__file__).parents[1] / "nuclei.safetensors"


def read_network(path: Path = SHIPPED, device: torch.device = CPU) -> NucleusNetwork:
    """The network with the weights in ``path``, on ``device``."""
    with torch.device("meta"):  # random weights would move the caller's generator
        network = NucleusNetwork()
    try:
        weights = safetensors.torch.load(path.read_bytes())
    except SafetensorError:
        weights = {}
    if _shapes(weights) != _shapes(network.state_dict()):
        raise InputError(f"{path} holds no weights of the network for nuclei; name a file that train-nuclei wrote")
    if not all(part.isfinite().all() for part in weights.values()):
        raise InputError(f"{path} has weights that are no numbers; train them again")
    layouts = {1: torch.contiguous_format, 4: torch.channels_last}
    placed = {name: part.float().to(device, memory_format=layouts[part.ndim]) for name, part in weights.items()}
    network.load_state_dict(placed, assign=True)
    return network.eval().requires_grad_(False)


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: part.shape for name, part in weights.items()}


def weights_file(network: NucleusNetwork) -> bytes:
    """The content of a file that :func:`read_network` reads."""
    return safetensors.torch.save({name: part.cpu().half().contiguous() for name, part in network.state_dict().items()})
