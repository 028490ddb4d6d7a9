"""Training the network that finds nuclei: ``python -m hcs_torch.experiments.images.training --help``."""
