"""SpreadNet as docs/spreadnet.md writes it, one patch at a time and with autograd throughout."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from hsizoo.layers.spread import GUIDES
from hsizoo.models.spreadnet import CONTEXT_GAMMA, CONTEXT_RIDGE, LEAST_VOTE, SHARPNESS


def spread(layer, images):
    for dilation, embedding, bias in zip(layer.dilations, layer.embeddings(), layer.biases(), strict=True):
        side = 2 * dilation + 1
        taps = images.unfold(1, side, 1).unfold(2, side, 1)[..., ::dilation, ::dilation].flatten(-2).mT
        differences = (taps - taps[..., 4:5, :])[..., : len(embedding)]
        weights = (bias - (differences @ embedding).square().sum(-1)).softmax(-1)
        images = (weights[..., None] * taps).sum(-2)
    return images


def distances(points, others):
    return torch.cdist(points, others, compute_mode="use_mm_for_euclid_dist").square()


def ridge_outputs(head, codes):
    squared = distances((codes - head.centre) * head.scale, head.prototypes)
    return (-squared).exp() @ head.weights, squared.amin(-1, keepdim=True) / head.spacing


class Literal(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.classes, self.reach, self.prior = model.classes, model.reach, model.prior
        self.spread, self.head = copy.deepcopy(model.spread), copy.deepcopy(model.head)
        self.log_gain, self.log_relevance = copy.deepcopy((model.log_gain, model.log_relevance))

    def forward(self, patches):
        votes = ridge_outputs(self.head.voter, patches[..., :GUIDES].flatten(0, 2))[0]
        contexts, votes = (
            spread(self.spread, torch.cat([patches, votes.view(*patches.shape[:3], -1)], 3))
            .flatten(1)
            .split([patches.shape[3], self.classes], 1)
        )
        scores, novelty = ridge_outputs(self.head, contexts)
        trust = 1 / (1 + (novelty / self.reach) ** 2)
        by_votes = votes.clamp(min=LEAST_VOTE).log() + self.prior * self.head.log_shares
        return trust * SHARPNESS * scores + (1 - trust) * by_votes

    def loss(self, patches, targets):
        contexts = spread(self.spread, patches).flatten(1)
        gamma = CONTEXT_GAMMA / (2 * contexts.var(0, correction=0).sum())
        points = contexts * gamma.sqrt() * (self.log_gain + self.log_relevance).exp()
        kernel = (-distances(points, points)).exp()
        inverse = torch.linalg.inv(kernel + CONTEXT_RIDGE * torch.eye(len(kernel)).to(kernel))
        truth = F.one_hot(targets, self.classes).to(kernel)
        return F.cross_entropy(SHARPNESS * (truth - inverse @ truth / inverse.diag()[:, None]), targets)
