"""SpreadNet as docs/spreadnet.md writes it, one patch and one expert at a time."""

import copy

import torch
from torch import nn

from hsizoo.layers.preprocess import DARKNESS
from hsizoo.models.spreadnet.experts import EXPERTS, VIEWS
from hsizoo.models.spreadnet.views import ROUNDING


def spread(layer, images, guide, steps=None):
    def taps(x, dilation):
        side = 2 * dilation + 1
        return x.unfold(1, side, 1).unfold(2, side, 1)[..., ::dilation, ::dilation].flatten(-2).mT

    embedded = guide[..., : layer.guides] @ layer.embedding()
    for dilation, gain, bias in list(zip(layer.dilations, layer.gains(), layer.biases(), strict=True))[:steps]:
        around = taps(embedded, dilation)
        embedded = around[..., 4, :]
        weights = (bias - (gain * (around - embedded[..., None, :])).square().sum(-1)).softmax(-1)
        images = (weights[..., None] * taps(images, dilation)).sum(-2)
    return images


def distances(view, codes):
    points = ((codes - view.centre) * view.scale).flatten(0, -2)
    squared = torch.cdist(points, view.prototypes, compute_mode="use_mm_for_euclid_dist").square()
    return squared.unflatten(0, codes.shape[:-1])


class Literal(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.classes, self.reach, self.prior = model.classes, model.reach, model.prior
        self.mnf, self.spread, self.head = map(copy.deepcopy, (model.mnf, model.spread, model.head))

    def forward(self, patches):
        head, views, black = self.head, self.head.views, self.head.brightness.black
        brightness = ((1 + patches @ head.brightness.slopes).clamp(min=0) + DARKNESS) / (1 + DARKNESS)
        shape = black + (patches - black) / brightness
        components, of_shape = patches @ self.mnf.axes, shape @ self.mnf.axes
        damped = of_shape[..., : len(self.mnf.damping)] @ self.mnf.damping
        to_contexts = distances(views["context"], spread(self.spread, components, components))
        features = {
            "bands": patches,
            "shape": shape,
            "fine": (-(distances(views["fine"], of_shape) + ROUNDING).sqrt()).exp(),
            "coarse": (-distances(views["coarse"], damped)).exp(),
            "context": (-to_contexts).exp(),
        }
        novelty = to_contexts.amin(-1).view(-1, 1) / views["context"].spacing
        trust = 1 / (1 + (novelty / (self.reach or head.reach)) ** 2)
        near, far = head.weights[-1] if self.prior is None else (0, self.prior)
        logits = head.bias + (trust * near + (1 - trust) * far) * head.log_shares
        for expert, (near, far) in zip(EXPERTS, head.weights, strict=False):
            view, own = views[expert.view], VIEWS[expert.view].index(expert)
            scores = (features[expert.view] @ view.weights + view.bias).split(self.classes, -1)[own]
            if expert.view != "context":
                scores = spread(self.spread, scores, components, (0, 1, None)[expert.scale])
            scores = scores[:, scores.shape[1] // 2, scores.shape[2] // 2]
            if expert.kind == "discriminant":
                evidence = -torch.log(1 + (scores.amax(1, keepdim=True) - scores) / 4)
            else:
                evidence = 4 * scores if expert.kind == "ridge" else scores.maximum(head.least_vote).log()
            logits = logits + (trust * near + (1 - trust) * far) * evidence
        return logits
