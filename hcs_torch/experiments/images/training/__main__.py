"""Train the network that finds nuclei, or tune it on your own masks."""

import argparse
import sys
import time
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.read.weights import read_network, weights_file
from hcs_torch.experiments.images.training import fit
from hcs_torch.experiments.images.training.crops import Example, Sampler, example

STEPS_PER_SIMULATED_FIELD = 25
SAVE_EVERY = 500  # steps


def read_examples(index: Path, hold_out: int) -> list[Example]:
    """The fields that ``index`` lists for training, without every ``hold_out``-th of each type."""
    table = pd.read_csv(index, dtype=str)
    if not {"file", "labels"} <= set(table):
        raise InputError(f"{index} needs the columns file and labels (found: {', '.join(table)})")
    table = table[table["split"] == "train"] if "split" in table else table
    table = table if "type" in table else table.assign(type="")
    if hold_out:
        table = table[(table.groupby("type").cumcount() + 1) % hold_out > 0]
    examples = []
    for file, masks, kind in table[["file", "labels", "type"]].itertuples(index=False):
        image, labels = (imagecodecs.imread(index.parent / name) for name in (file, masks))
        if image.ndim != 2 or image.shape != labels.shape or not labels.any():
            raise InputError(f"{file} must be one grey plane, and {masks} a label image of its size with a nucleus")
        examples.append(example(image, labels, kind))
    if not examples:
        raise InputError(f"{index} lists no field to train on")
    return examples


def main(arguments: list[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="train-nuclei", description=__doc__)
    parser.add_argument("index", type=Path, help="a CSV with the columns file and labels; type and split are optional")
    parser.add_argument("weights", type=Path, help="the .safetensors file to write")
    parser.add_argument("--from-scratch", action="store_true", help="start from random weights, not the shipped ones")
    parser.add_argument("--steps", type=int, default=2000, help="batches to learn from (default: %(default)s)")
    parser.add_argument("--hold-out", type=int, default=0, metavar="N", help="leave out every Nth field of each type")
    parser.add_argument("--bfloat16", action="store_true", help="about twice as fast on a processor that has it")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)
    if given.weights.exists():
        raise InputError(f"{given.weights} exists already; name a new file")

    torch.manual_seed(given.seed)
    examples = read_examples(given.index, given.hold_out)
    sampler = Sampler(examples, given.steps // STEPS_PER_SIMULATED_FIELD + 1, np.random.default_rng(given.seed))
    network = (fit.new_network() if given.from_scratch else read_network()).to(given.device)
    rate, losses = fit.NEW_RATE if given.from_scratch else fit.TUNING_RATE, []
    for step, loss in enumerate(fit.train(network, sampler, given.steps, rate, given.bfloat16), 1):
        losses.append(loss)
        if step % SAVE_EVERY == 0 or step == given.steps:
            given.weights.write_bytes(weights_file(fit.folded(network)))
            minutes = time.process_time() / 60
            print(f"step {step}: loss {np.mean(losses[-SAVE_EVERY:]):.4f}, {minutes:.1f} CPU minutes", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"train-nuclei: {error}")
