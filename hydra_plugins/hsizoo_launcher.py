"""hsizoo's launcher, under the only package in which Hydra looks for one. Its work is in hsizoo/cli/sweep/.

Every Hydra program in the environment imports this file as it starts, so hsizoo is imported only on use.
"""

from collections.abc import Sequence

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class SideBySideLauncher(Launcher):
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from hsizoo.cli.sweep.launcher import BatchLauncher

        self.batches = BatchLauncher(hydra_context, task_function, config)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self.batches.launch(job_overrides, initial_job_idx)
