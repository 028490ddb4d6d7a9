"""The command: Hydra, overrides, sweeps, launchers and the terminal."""
