# @package _global_
# Each job in a process of its own on this machine, so that not even a crash ends the others.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  mode: MULTIRUN
  sweeper:
    max_batch_size: null # jobs at once: one for each GPU where there are several, and else two
  launcher:
    timeout_min: 10080 # a week
    stderr_to_stdout: true
