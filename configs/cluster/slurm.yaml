# @package _global_
# One Slurm array, with a GPU for each job that can use one. Change any of the launcher's keys with cluster.KEY=VALUE.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    name: hcs-torch
    gpus_per_node: ${gpus_needed:} # 1, or none for device=cpu and for an experiment with no work for one
    cpus_per_task: 8
    mem_gb: 32
    timeout_min: 240
    max_num_timeout: 3 # times that a job is requeued at its time limit; pre-emption does not count
    stderr_to_stdout: true
    setup:
      # A login node often sets one thread, and srun in Slurm 22.05 does not inherit the job's cores.
      - test -z "$SLURM_CPUS_PER_TASK" || export {OMP_NUM_THREADS,SRUN_CPUS_PER_TASK}="$SLURM_CPUS_PER_TASK"
