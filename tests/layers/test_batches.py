import pytest
import torch

from hsizoo.layers.batches import map_batches


@pytest.mark.parametrize("count", [0, 1, 4, 5, 12])
def test_batches_give_the_whole_result(count):
    items, sizes = torch.arange(count), []

    def compute(some):
        sizes.append(len(some))
        return some[:, None] * torch.tensor([0.5, 2.0])

    outputs = map_batches(compute, items, 4)
    assert (max(sizes), sum(sizes)) == (min(count, 4), count)
    assert torch.equal(outputs, compute(items))
