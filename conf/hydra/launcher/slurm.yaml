# A Slurm job array with one GPU a job. Needs the extra hsizoo[slurm].
defaults:
  - submitit_slurm

partition: null
timeout_min: 240
cpus_per_task: 4
mem_gb: 16
gpus_per_node: 1
array_parallelism: 32
max_num_timeout: 3 # a job that runs out of time is queued again, and resumes
