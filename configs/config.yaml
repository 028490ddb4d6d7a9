# An experiment's keys and defaults come from its dataclass: see `hcs-torch experiment=NAME --help`.
defaults:
  - _self_
  - experiment: null
  - cluster: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# A run writes to `out` alone. A sweep without `out` writes to multirun/DATE/TIME.
hydra:
  output_subdir: null
  run:
    dir: .
