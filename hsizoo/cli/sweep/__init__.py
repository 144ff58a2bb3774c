"""How the jobs of `hsizoo train -m` are checked and run.

Hydra calls `checks` before the first job and after the last. Its sweeper hands batches of jobs to `launcher`, which has
`jobs` describe each, asks `capacity` how many fit at once, and runs them in this process and in `workers`.
"""
