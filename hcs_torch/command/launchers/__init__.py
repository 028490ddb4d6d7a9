"""Where a sweep's jobs run: in turn in this process, in processes on this machine, or on a Slurm cluster."""

from hcs_torch.command.launchers.base import Launcher
from hcs_torch.errors import InputError

__all__ = ["Launcher", "launcher_of"]


def launcher_of(target: str, batch_size: int | None) -> Launcher:
    """The launcher that Hydra's config names as its ``target``."""
    kind = target.rpartition(".")[2]
    if batch_size is not None and batch_size < 1:
        raise InputError(f"hydra.sweeper.max_batch_size={batch_size} is too small; give 1 or more")
    if kind == "BasicLauncher":
        return Launcher(batch_size)
    # These two need submitit, which is an extra.
    if kind == "LocalLauncher":
        from hcs_torch.command.launchers.local import LocalLauncher

        return LocalLauncher(batch_size)
    if kind == "SlurmLauncher":
        from hcs_torch.command.launchers.slurm import SlurmLauncher

        return SlurmLauncher(batch_size)
    raise InputError(f"Hydra's {kind} cannot run these jobs; set cluster=local or cluster=slurm")
