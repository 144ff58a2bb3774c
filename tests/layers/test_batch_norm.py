import pytest
import torch
from torch import nn
from torch.testing import assert_close

from hsizoo.layers.batch_norm import LastAxisNorm, NarrowNorm, refresh_batch_norm


def whole(norm, values):
    return norm(values)


def by_scale_and_shift(norm, values):
    scale, shift = norm.affine_for(values)
    return values * scale + shift


def as_maps(norm, values):
    return norm(values.view(1, 1, -1, values.shape[-1]).movedim(3, 1)).movedim(1, 3).view_as(values)


@pytest.mark.parametrize("shape", [(6, 8, 4), (3, 5, 3), (8, 20), (7, 70)])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("ours", "apply"), [(LastAxisNorm, whole), (LastAxisNorm, by_scale_and_shift), (NarrowNorm, as_maps)]
)
def test_the_norms_equal_torchs(shape, training, ours, apply):
    torch.manual_seed(0)
    ours, theirs = (kind(shape[-1]).double().train(training) for kind in (ours, nn.BatchNorm1d))
    nn.init.normal_(theirs.weight), nn.init.normal_(theirs.bias), nn.init.normal_(theirs.running_mean)
    ours.load_state_dict(theirs.state_dict())
    values, direction = (torch.randn(shape, dtype=torch.float64) * 3 + 5 for _ in range(2))
    values.requires_grad_()

    def outcome(norm, output):
        gradients = torch.autograd.grad(output, [values, norm.weight, norm.bias], direction)
        return output, gradients, norm.running_mean, norm.running_var

    assert_close(outcome(ours, apply(ours, values)), outcome(theirs, theirs(values.flatten(0, -2)).view(shape)))


def test_a_refresh_gives_the_statistics_of_the_data_without_dropout():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(3))
    values = torch.randn(1000, 3) * 4 + 7
    refresh_batch_norm(network, values.split(300), network)
    assert_close(network[1].running_mean, values.mean(0))
    assert_close(network[1].running_var, values.var(0), rtol=0.02, atol=0)
    assert (network[0].training, network[1].momentum) == (True, 0.1)
