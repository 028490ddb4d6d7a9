"""``python -m hcs_torch`` is the command ``hcs-torch``."""

from hcs_torch.command.cli import script

if __name__ == "__main__":
    raise SystemExit(script())
