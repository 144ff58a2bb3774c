"""An epoch's loss and accuracies."""

import math

import torch
from torch import Tensor
from torchmetrics import MeanMetric, Metric
from torchmetrics.classification import MulticlassAccuracy, MulticlassCohenKappa, MulticlassRecall


class AverageAccuracy(MulticlassRecall):
    """The mean recall of the classes that have pixels. torchmetrics' own mean counts a class that is only predicted."""

    tp: Tensor
    fn: Tensor

    def compute(self) -> Tensor:
        return (self.tp / (self.tp + self.fn)).nanmean()


class HeldOutMetrics:
    """The torchmetrics of validation or test pixels. They are no layers of the model, which is saved and exported."""

    def __init__(self, classes: int, device: torch.device) -> None:
        self.loss = MeanMetric(nan_strategy=math.nan).to(device)  # by default it would leave out a loss that diverged
        self.scores: dict[str, Metric] = {
            "oa": MulticlassAccuracy(classes, average="micro", validate_args=False).to(device),
            "aa": AverageAccuracy(classes, validate_args=False).to(device),
            "kappa": MulticlassCohenKappa(classes, validate_args=False).to(device),
        }

    def update(self, mean_loss: Tensor, logits: Tensor | None, targets: Tensor) -> dict[str, Metric]:
        """Add a batch, and return the metrics that it has changed. An autoencoder has no logits while it trains."""
        self.loss.update(mean_loss.detach().float(), len(targets))
        if logits is None:
            return {"loss": self.loss}
        predicted = logits.argmax(1)
        for metric in self.scores.values():
            metric.update(predicted, targets)
        return {"loss": self.loss, **self.scores}

    def curve_point(self, part: str) -> dict[str, float]:
        """The loss and the OA so far, as `part`/loss and `part`/oa."""
        metrics = {"loss": self.loss, "oa": self.scores["oa"]}
        return {f"{part}/{name}": float(metric.compute()) for name, metric in metrics.items() if metric.update_called}


class RunningTotals:
    """The training loss and OA. A replayed CUDA graph can add to these sums in place, which torchmetrics cannot do."""

    def __init__(self, device: torch.device) -> None:
        self.loss = torch.zeros((), device=device)
        self.samples, self.right = (torch.zeros((), dtype=torch.long, device=device) for _ in range(2))
        self.has_logits = False

    def add(self, mean_loss: Tensor, logits: Tensor | None, targets: Tensor) -> None:
        self.loss.add_(mean_loss.detach(), alpha=len(targets))
        self.samples.add_(len(targets))
        if logits is not None:
            self.has_logits = True
            self.right.add_((logits.argmax(1) == targets).sum())

    def take(self) -> dict[str, float]:
        """train/loss and train/oa, as far as there are any. The sums then start again."""
        figures = {}
        if samples := int(self.samples):
            figures["train/loss"] = float(self.loss) / samples
            if self.has_logits:
                figures["train/oa"] = int(self.right) / samples
        for total in (self.loss, self.samples, self.right):
            total.zero_()
        return figures
