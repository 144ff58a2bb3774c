"""An epoch's running sums."""

import torch
from torch import Tensor

from hsizoo.evaluation.metrics import headline_scores


class RunningTotals:
    """The loss and the confusion matrix, kept in place on the device so that a replayed graph can add to them."""

    def __init__(self, classes: int, device: torch.device) -> None:
        self.classes = classes
        self.loss, self.count = torch.zeros((), device=device), torch.zeros((), device=device)
        self.confusion = torch.zeros(classes * classes, dtype=torch.long, device=device)

    def add(self, mean_loss: Tensor, logits: Tensor | None, targets: Tensor) -> None:
        self.loss.add_(mean_loss.detach(), alpha=len(targets))
        self.count.add_(len(targets))
        if logits is not None:
            cells = logits.argmax(1).add_(targets, alpha=self.classes)
            self.confusion.scatter_add_(0, cells, torch.ones_like(cells))

    def take(self) -> dict[str, float]:
        """The mean loss and, if there were logits, OA, AA and kappa. The sums then start again."""
        count, confusion = float(self.count), self.confusion.view(self.classes, -1).cpu().numpy()
        figures = {"loss": float(self.loss) / count} if count else {}
        if confusion.any():
            figures |= headline_scores(confusion)
        for total in (self.loss, self.count, self.confusion):
            total.zero_()
        return figures


def loss_and_oa(part: str, figures: dict[str, float]) -> dict[str, float]:
    return {f"{part}/{name}": figures[name] for name in ("loss", "oa") if name in figures}
