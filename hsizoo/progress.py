"""The progress bar of a long job."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


def progress_bar(enabled: bool = True) -> Progress:
    """A bar on standard error. Tasks may set a `status` field, which follows it."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True, quiet=not enabled),
        refresh_per_second=2,
        disable=not enabled,
    )
