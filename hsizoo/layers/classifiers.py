"""Classifiers that were fitted elsewhere, as arrays and batched tensor operations: codes (n, width) -> logits."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import InputError
from hsizoo.layers.batches import map_batches

LEAST_SHARE = 1e-6  # stands for a share of 0, whose logarithm would not be finite
MAX_DEPTH = 512
# How many numbers a classifier works on at once: what a processor's cache holds, or enough to fill a GPU.
CPU_VALUES, GPU_VALUES = 2**20, 2**27

STRIDE = 4  # levels that a forest descends before it drops the pixels that have reached a leaf


class Fitted(nn.Module):
    """Holds arrays whose length only the fit knows: `load_state_dict` resizes them, and checks them.

    Those that grow are declared with length 0, and share one length afterwards.
    """

    def __init__(self, width: int, classes: int, **arrays: Tensor) -> None:
        super().__init__()
        self.width, self.classes = width, classes
        self.growing = [name for name, array in arrays.items() if array.shape[:1] == (0,)]
        self.size = 0  # their length, which is 0 until the classifier is fitted
        for name, array in arrays.items():
            self.register_buffer(name, array)
        self.register_load_state_dict_pre_hook(_resize)
        self.register_load_state_dict_post_hook(_prepare)

    @property
    def values_per_code(self) -> int:
        """About how many numbers `outputs` holds at once for each code."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Derive what `outputs` needs from the arrays, or raise ValueError if no fit can have given them."""
        raise NotImplementedError

    def outputs(self, codes: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, codes: Tensor) -> Tensor:
        """`outputs` for any number of codes, in bounded memory and never in half precision."""
        if not self.size:
            raise InputError("The model has no classifier yet. After a loop of your own, call finish_training().")
        if torch.compiler.is_exporting():  # an exported batch has no size to go by
            return self.outputs(codes)
        batch = max((CPU_VALUES if codes.is_cpu else GPU_VALUES) // self.values_per_code, 1)
        with torch.autocast(codes.device.type, enabled=False):
            return map_batches(self.outputs, codes.to(torch.promote_types(codes.dtype, torch.float32)), batch)


def _resize(classifier: Fitted, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    if (first := state.get(prefix + classifier.growing[0])) is not None:
        classifier.size = len(first)
        for name in classifier.growing:
            old = classifier.get_buffer(name)
            setattr(classifier, name, old.new_zeros(classifier.size, *old.shape[1:]))


def _prepare(classifier: Fitted, _: object) -> None:
    if classifier.size and not classifier.get_buffer(classifier.growing[0]).is_meta:
        classifier.prepare()


class Neighbours(Fitted):
    """The k nearest stored codes vote. The logits are the logarithms of the shares of the vote."""

    codes: Tensor
    targets: Tensor
    centre: Tensor
    slopes: Tensor
    group = 8
    spare = 3  # further candidates, in case rounding has misplaced one of the k nearest

    def __init__(self, width: int, classes: int, k: int = 5) -> None:
        super().__init__(width, classes, codes=torch.zeros(0, width), targets=torch.zeros(0, dtype=torch.long))
        self.k = k

    @property
    def values_per_code(self) -> int:
        return self.size + min(self.k + self.spare, self.size) * (self.width + self.group + self.classes)

    def prepare(self) -> None:
        if not _within(self.targets, self.classes):
            raise ValueError("A stored code belongs to no class.")
        # |x - c|^2 ranks like (x, 1) . (-2 c, |c|^2), which loses fewer digits near the origin.
        centre = self.codes.mean(0)
        self.levels = max(math.ceil(math.log(self.size, self.group)) - 2, 0)  # of `_lowest`
        centred, padding = self.codes - centre, -self.size % self.group**self.levels
        offsets = F.pad(centred.square().sum(1), (0, padding), value=torch.finfo(centred.dtype).max)
        self.register_buffer("centre", centre, persistent=False)
        slopes = torch.cat([F.pad(-2 * centred.T, (0, padding)), offsets[None]])
        self.register_buffer("slopes", slopes, persistent=False)

    def outputs(self, codes: Tensor) -> Tensor:
        k, candidates = min(self.k, self.size), min(self.k + self.spare, self.size)
        ranks = F.pad(codes - self.centre, (0, 1), value=1.0) @ self.slopes
        # Only a code that overflows can land on the padding.
        near = self._lowest(ranks, candidates, self.levels).clamp(max=self.size - 1)

        distances = F.embedding(near, self.codes).sub_(codes[:, None]).square_().sum(2)
        voters = self.targets[near.gather(1, distances.topk(k, largest=False).indices)]
        votes = (voters[..., None] == torch.arange(self.classes, device=codes.device)).to(codes.dtype).sum(1)
        return (votes / k).clamp(min=LEAST_SHARE).log()

    def _lowest(self, ranks: Tensor, count: int, levels: int) -> Tensor:
        """Where each row's `count` lowest values are.

        topk is slow and amin is fast, and the m lowest values lie in the m groups with the lowest minima.
        """
        if not levels:
            return ranks.topk(count, largest=False, sorted=False).indices
        groups = ranks.shape[1] // self.group
        best = self._lowest(ranks.reshape(-1, self.group, groups).amin(1), min(count, groups), levels - 1)
        members = (best[..., None] + torch.arange(self.group, device=ranks.device) * groups).flatten(1)
        return members.gather(1, self._lowest(ranks.gather(1, members), count, 0))


class SupportVectors(Fitted):
    """One-against-one SVMs with the kernel exp(-gamma |x - s|^2). The class that wins most duels is first.

    The support vectors are sorted by class, `counts[i]` for class i. With a[i, j] the sum of
    `weights[s, j]` x kernel(x, s) over those of class i, the margin of i against j is
    a[i, j] - a[j, i] + bias[i, j]. A class's logit is twice its worst margin: a ranking, not a calibrated
    probability. Weights as large as C cancel in these sums, so they are taken in float64, as libsvm does.
    """

    vectors: Tensor
    weights: Tensor
    counts: Tensor
    bias: Tensor
    gamma: Tensor
    slopes: Tensor
    draw: Tensor
    certain = 1e3  # the bias of a class against itself, and against one that had no training pixel

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(
            width,
            classes,
            vectors=torch.zeros(0, width),
            weights=torch.zeros(0, classes, dtype=torch.float64),
            counts=torch.zeros(classes, dtype=torch.long),
            bias=torch.zeros(classes, classes, dtype=torch.float64),
            gamma=torch.ones((), dtype=torch.float64),
        )

    @property
    def values_per_code(self) -> int:
        return 2 * self.size + 4 * self.classes**2

    def prepare(self) -> None:
        if not _within(self.counts, self.size + 1) or self.counts.sum() != self.size or not self.gamma > 0:
            raise ValueError("The support vectors do not add up.")
        self.sizes: list[int] = self.counts.tolist()
        # The exponent is one product of these with (x, |x|^2, 1).
        vectors = self.vectors.to(self.gamma)
        norms = vectors.square().sum(1, keepdim=True)
        slopes = self.gamma * torch.cat([2 * vectors, -torch.ones_like(norms), -norms], 1)
        self.register_buffer("slopes", slopes, persistent=False)
        # In libsvm a margin of exactly 0 is a win for the later class.
        self.register_buffer("draw", -1e-30 * torch.ones_like(self.bias).float().tril(-1), persistent=False)

    def outputs(self, codes: Tensor) -> Tensor:
        x = codes.to(self.slopes.dtype)
        norms = x.square().sum(1, keepdim=True)
        kernel = (self.slopes @ torch.cat([x, norms, torch.ones_like(norms)], 1).T).exp_()
        by_class = zip(self.weights.split(self.sizes), kernel.split(self.sizes), strict=True)
        sums = torch.stack([w.T @ k if len(w) else (x[:, :1].T * 0).expand(self.classes, -1) for w, k in by_class])
        margins = (sums - sums.transpose(0, 1) + self.bias[..., None]).to(codes.dtype)  # (classes, classes, n)
        winner = (margins > self.draw[..., None]).to(codes.dtype).sum(1).T.argmax(1, keepdim=True)
        logits = 2 * margins.amin(1).T
        # Where no class wins all its duels, the one with most wins need not have the best worst margin.
        is_winner = winner == torch.arange(self.classes, device=codes.device)
        return torch.where(is_winner, logits.amax(1, keepdim=True) + 1e-3, logits)


class Tree(Fitted):
    """A decision tree. The logits are the logarithms of the classes' shares of a leaf's training pixels.

    A code goes to `branches[node, 1]` if its `feature[node]` is above `threshold[node]`, else to
    `branches[node, 0]`. Both branches of a leaf lead back to it.
    """

    branches: Tensor
    feature: Tensor
    threshold: Tensor
    shares: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(
            width,
            classes,
            branches=torch.zeros(0, 2, dtype=torch.long),
            feature=torch.zeros(0, dtype=torch.long),
            threshold=torch.zeros(0),
            shares=torch.zeros(0, classes),
        )

    @property
    def values_per_code(self) -> int:
        return self.width + self.classes

    def prepare(self) -> None:
        if not _within(self.branches, self.size) or not _within(self.feature, self.width):
            raise ValueError("The tree points outside itself.")
        level, reached, self.depth = self.branches.new_zeros(1), 1, -1
        while len(level) and reached <= self.size and self.depth < MAX_DEPTH:
            below = self.branches[level]
            level = below[(below != level[:, None]).any(1)].flatten()
            reached, self.depth = reached + len(level), self.depth + 1
        if len(level) or reached != self.size:
            raise ValueError("The tree has a cycle, or nodes that nothing leads to.")

    def outputs(self, codes: Tensor) -> Tensor:
        node = torch.zeros_like(codes[:, 0], dtype=torch.long)
        branches = self.branches.flatten()
        for _ in range(self.depth):
            value = codes.gather(1, self.feature.index_select(0, node)[:, None])[:, 0]
            node = branches.index_select(0, 2 * node + (value > self.threshold.index_select(0, node)).long())
        return self.shares.index_select(0, node).clamp(min=LEAST_SHARE).log()


class Forest(Fitted):
    """Decision trees as four arrays, which all pixels and trees descend together.

    Each tree votes for the `target` of a leaf. The logits are the logarithms of the shares of the vote.

    The first nodes are the roots. A code goes on to node `child[node] + 1` if its `feature[node]` is above
    `threshold[node]`, else to `child[node]`. A leaf is its own child, and no value is above its threshold.
    """

    child: Tensor
    feature: Tensor
    threshold: Tensor
    target: Tensor

    def __init__(self, width: int, classes: int, trees: int) -> None:
        numbers = {name: torch.zeros(0, dtype=torch.int32) for name in ("child", "feature", "target")}
        super().__init__(width, classes, **numbers, threshold=torch.zeros(0))
        self.trees = trees

    @property
    def values_per_code(self) -> int:
        return self.width + self.classes + 4 * self.trees

    def prepare(self) -> None:
        is_leaf = self.child == torch.arange(self.size, device=self.child.device)
        ranges = (self.child + ~is_leaf, self.size), (self.feature, self.width), (self.target, self.classes)
        if self.size < self.trees or self.child.min() < 0 or any(((x < 0) | (x >= end)).any() for x, end in ranges):
            raise ValueError("The forest points outside itself.")
        level, reached, self.depth = torch.arange(self.trees, device=self.child.device), self.trees, -1
        while len(level) and reached <= self.size and self.depth < MAX_DEPTH:
            first = self.child[level[~is_leaf[level]]]
            level = torch.cat([first, first + 1])
            reached, self.depth = reached + len(level), self.depth + 1
        if len(level) or reached != self.size or (self.threshold[is_leaf] < torch.finfo(torch.float32).max).any():
            raise ValueError("The forest has a cycle, or nodes that nothing leads to.")

    def outputs(self, codes: Tensor) -> Tensor:
        leaves = self._descend_to_the_end(codes) if torch.compiler.is_exporting() else self._descend(codes)
        choices = self.target.index_select(0, leaves.flatten()).view_as(leaves).long()
        votes = (codes[:, :1] * 0).repeat(1, self.classes).scatter_add(1, choices, torch.ones_like(choices).to(codes))
        return (votes / self.trees).clamp(min=LEAST_SHARE).log()

    def _descend_to_the_end(self, codes: Tensor) -> Tensor:
        """The leaves (n, trees), by as many steps as the deepest needs. All shapes follow from the input's."""
        node = torch.zeros_like(codes[:, :1], dtype=torch.long) + torch.arange(self.trees, device=codes.device)
        for _ in range(self.depth):
            node = self.child[node].long() + (codes.gather(1, self.feature[node].long()) > self.threshold[node]).long()
        return node

    def _descend(self, codes: Tensor) -> Tensor:
        """The same leaves. Most lie far above the deepest, so descents that have ended are left behind."""
        count, options = len(codes), {"dtype": torch.int32, "device": codes.device}
        values = codes.flatten()
        # Tree by tree, so that neighbouring descents read the same nodes.
        node = torch.arange(self.trees, **options).repeat_interleave(count)  # type: ignore[call-overload]
        start = torch.arange(0, len(values), self.width, **options).repeat(self.trees)  # type: ignore[call-overload]
        leaves, places = node, None
        for level in range(1, self.depth + 1):
            value = values.index_select(0, self.feature.index_select(0, node).add_(start))
            above = value.gt_(self.threshold.index_select(0, node))
            before, node = node, self.child.index_select(0, node).add_(above.int())
            if level == self.depth or (level % STRIDE == 0 and level > STRIDE):
                leaves = node if places is None else leaves.index_copy_(0, places, node)
                going = (node != before).nonzero()[:, 0]
                node, start = node.index_select(0, going), start.index_select(0, going)
                places = going if places is None else places.index_select(0, going)
        return leaves.view(self.trees, count).T.contiguous()


def _within(numbers: Tensor, count: int) -> bool:
    return bool(((numbers >= 0) & (numbers < count)).all())
