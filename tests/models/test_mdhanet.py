import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from hsizoo.engine.fast.replay import WARM_UP, Replay
from hsizoo.errors import InputError
from hsizoo.layers import dhogsa
from hsizoo.models.mdhanet import MSDAN, MDHANet, Network
from tests.reference import mdhanet as literal


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def network(model):
    return nn.Sequential(model.extractor, model.head)


@pytest.mark.parametrize(
    ("method", "settings", "reading"),
    [
        (MDHANet, {"window": 3}, {"window": 3}),
        (MDHANet, {"dense": False, "attention": False}, {"dense": False, "attention": False}),
        (MSDAN, {}, {"attention": False, "preactivation": True}),
    ],
)
def test_equals_the_literal_model_in_training_and_with_folded_norms(method, settings, reading):
    fast, plain = method(5, 3, patch=9, components=5, **settings).double(), literal.MDHANet(5, 3, **reading).double()
    for layer in plain.modules():
        if isinstance(layer, nn.BatchNorm3d):
            nn.init.uniform_(layer.weight, 0.5, 2)
            nn.init.uniform_(layer.bias, -0.5, 0.5)
            layer.momentum = 1
    literal.copy_weights(plain, network(fast))
    patches = torch.randn(3, 9, 9, 5, dtype=torch.float64)

    def logits_and_gradients(model, x):
        logits = model(x)
        gradients = torch.autograd.grad(F.cross_entropy(logits, torch.arange(3)), list(model.parameters()))
        return logits, *(gradient.flatten() for gradient in gradients)

    expected = logits_and_gradients(plain, patches.permute(0, 3, 1, 2))
    assert_close(logits_and_gradients(fast, patches), expected, rtol=1e-7, atol=1e-10)

    literal.copy_weights(plain, network(fast))
    fast.cpu_batch = 2
    assert_close(fast.eval()(patches), plain.eval()(patches.permute(0, 3, 1, 2)), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("method", "settings", "count"),
    [
        (MDHANet, {}, 3_503_476),
        (MDHANet, {"attention": False}, 3_341_956),
        (MDHANet, {"dense": False}, 3_141_108),
        (MDHANet, {"dense": False, "attention": False}, 2_979_588),
        (MSDAN, {}, 3_342_982),
        (MSDAN, {"components": 20}, 3_424_902),
    ],
)
def test_parameter_counts(method, settings, count):
    assert method(200, 16, **settings).count_parameters()["total"] == count


@pytest.mark.parametrize(("patch", "published"), [(19, 3.7215e9), (9, 0.8351e9)])
def test_multiply_adds_match_table_7(patch, published):
    """Counted as thop does: convolutions, linear layers and four for each batch-norm element."""
    model, norms = MDHANet(200, 16, patch).to("meta"), []
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_hook(lambda _, x, y: norms.append(4 * y.numel()))
    with FlopCounterMode(display=False) as counter:
        model(torch.empty(2, patch, patch, 16, device="meta"))
    flops, aten = counter.get_flop_counts()["Global"], torch.ops.aten
    counted = (flops[aten.convolution] + flops[aten.mm] + flops[aten.addmm]) / 2 + sum(norms)
    assert counted / 2 == pytest.approx(published, rel=0.003)


def test_the_network_traces_as_one_graph():
    model = MDHANet(4, 3, patch=7, components=4)
    patches, traced = torch.randn(2, 7, 7, 4), torch.compile(Network.forward, fullgraph=True, backend="eager")
    assert_close(traced(model.extractor, patches), model.extractor(patches))


def test_saves_under_half_the_activations_of_the_literal_model(monkeypatch):
    def per_patch(model, *shape):
        # The difference leaves out what does not grow with the batch: the weights' bfloat16 copies.
        one, two = (literal.saved_bytes(model, model, torch.randn(n, *shape)) for n in (1, 2))
        return two - one

    monkeypatch.setattr(dhogsa, "SHORT_GROUP", 0)  # fused attention, as on a card
    plain = per_patch(literal.MDHANet(16, 16), 16, 19, 19)
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        ours = per_patch(MDHANet(16, 16), 19, 19, 16)
    assert ours < plain / 2
    assert ours * MDHANet.recipe.batch_size < 2.5e9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_defaults_fit_an_8_gb_card():
    model = MDHANet(200, 16).cuda()
    optimizer = model.recipe.make_optimizer(model.parameters())
    patches = torch.randn(model.recipe.batch_size, 19, 19, 16, device="cuda")

    def step(targets):
        optimizer.zero_grad()
        with model.autocast():
            loss, _ = model.loss(patches, targets)
        loss.backward()
        optimizer.step()

    torch.cuda.empty_cache()
    # The driver and the desktop take the other gigabyte.
    torch.cuda.set_per_process_memory_fraction(min(7e9 / torch.cuda.mem_get_info()[1], 1.0))
    try:
        replay = Replay(step, optimizer)
        for _ in range(WARM_UP + 2):
            replay(torch.arange(len(patches), device="cuda") % 16)
        with torch.no_grad():
            wanted = torch.ones(32, 32, dtype=torch.bool, device="cuda")
            assert model.eval().score_tile(torch.randn(50, 50, 16, device="cuda"), wanted).isfinite().all()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(
    "settings", [{"patch": 5}, {"window": 0}, {"window": 2.5}, {"components": 21}, {"dense": "no"}], ids=str
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=f"model.{next(iter(settings))}"):
        MDHANet(20, 3, **settings)
