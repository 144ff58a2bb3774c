import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from hsizoo.kernels import batch_norm
from hsizoo.kernels.drop_ins import DROP_INS, use_drop_ins
from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.convolutions import BandConv, SameConv, VolumeConv
from hsizoo.layers.spread import Spread

CASES = [
    (LastAxisNorm(4), (6, 8, 4)),
    (LastAxisNorm(3, momentum=None), (3, 5, 3)),
    (LastAxisNorm(70), (7, 70)),
    (nn.BatchNorm2d(5), (4, 5, 2, 8)),
    (nn.BatchNorm2d(5, affine=False), (4, 5, 2, 8)),
    (SameConv(3, 4, 7), (8, 3, 6, 6)),
    (nn.Mish(), (5, 7)),
    (Spread(4, (1, 2, 1)), (2, 10, 11, 6)),
    (VolumeConv(2, 3), (2, 4, 5, 9, 2)),
    (BandConv(4, taps=7), (2, 4, 5, 11)),
]


def test_every_drop_in_has_a_case():
    assert {type(layer) for layer, _ in CASES} == DROP_INS.keys()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("layer", "shape"), CASES)
def test_a_drop_in_has_its_layers_values_gradients_and_state(layer, shape, training, monkeypatch):
    monkeypatch.setattr(batch_norm, "LEAST_VALUES", 0)
    torch.manual_seed(0)
    literal = copy.deepcopy(layer).double().train(training)
    for weight in literal.parameters():
        nn.init.normal_(weight)
    use_drop_ins(fast := copy.deepcopy(literal))
    values = torch.randn(shape, dtype=torch.float64) * 3 + 5
    if isinstance(layer, nn.BatchNorm2d):
        values = values.contiguous(memory_format=torch.channels_last)
    values.requires_grad_()

    def outcome(one):
        output = one(values)
        direction = torch.randn(output.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
        return output, torch.autograd.grad(output, [values, *one.parameters()], direction), one.state_dict()

    assert type(fast) is not type(literal)
    assert_close(outcome(fast), outcome(literal))


def test_a_subclass_is_left_alone():
    class Own(nn.Mish):
        pass

    use_drop_ins(layer := Own())
    assert type(layer) is Own
