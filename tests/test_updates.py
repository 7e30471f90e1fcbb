"""One whole update of each paper's method, against the same update made by hand."""

import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import small_data
from torch import nn

from acclimate.settings import Augmentation, Settings
from acclimate.training.stepper import Stepper

RATE = 1e-3
SIZE = 10


def prepared(name, **options):
    """A method whose batches are always the first rows, and a copy of it to update by hand."""
    options = {"optimiser": "adam", "rate": RATE, "batch": SIZE, "warm_steps": 0, "steps": 1, **options}
    method = small_data().new_method(Settings(method=name, augment=Augmentation.only(), options=options)).train()
    for domain in (method.job.source, method.job.target):
        domain.draw = torch.arange
    for layer in method.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
    rows = torch.arange(SIZE)
    batch = method.job.source.take(rows), method.job.source.labels[rows], method.job.target.take(rows)
    return method, copy.deepcopy(method), batch


def adam(module, loss):
    """Adam's first step moves each weight by the rate, against the sign of its gradient."""
    parameters = list(module.parameters())
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.data = parameter.data - RATE * gradient / (gradient.abs() + 1e-8)
        parameter.expected_gradient = gradient


def assert_same_update(method, twin, parts, stage=1):
    torch.manual_seed(1)
    Stepper(method, method.stages()[stage]).run(0, 1)
    for part in parts:
        for ours, expected in zip(getattr(method, part).parameters(), getattr(twin, part).parameters(), strict=True):
            gradient = expected.expected_gradient
            assert (ours.grad - gradient).norm() <= 0.02 * gradient.norm() + 1e-7, part
            assert ((ours - expected).abs() < RATE / 10).float().mean() > 0.95, part


def kl(p_logits, q_logits):
    p = p_logits.detach().softmax(1)
    return (p * (p.log() - q_logits.log_softmax(1))).sum(1).mean()


def entropy(logits):
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()


def vat(network, images, logits):
    def unit(directions):
        return directions / directions.flatten(1).norm(dim=1).view(-1, 1, 1, 1)

    probe = (0.5 * unit(torch.randn_like(images))).requires_grad_()
    (gradient,) = torch.autograd.grad(kl(logits, network(images + probe).logits), probe)
    return kl(logits, network(images + 1.75 * unit(gradient)).logits)


def test_tripnet():
    weights = {"beta_c": 2.5, "beta_p": 1.5, "beta_sep": 0.5, "lambda_s": 0.2, "lambda_t": 0.7}
    method, twin, (xs, ys, xt) = prepared("tripnet", labelling="same-pass", threshold=0.0, **weights)
    source, target = twin.network(xs), twin.network(xt)
    confidence, pseudo = target.logits.softmax(1).max(1)
    threshold = confidence.sort().values[3:5].mean().item()
    object.__setattr__(method.options, "threshold", threshold)
    sure = confidence >= threshold

    classification = 0.2 * F.cross_entropy(source.logits, ys) + 0.7 * F.cross_entropy(target.logits[sure], pseudo[sure])
    confusion = -(1 - twin.discriminator(source.features).sigmoid()).log().mean()
    z, y = torch.cat([source.features, target.features[sure]]), torch.cat([ys, pseudo[sure]])
    within = sum((1 - F.cosine_similarity(z[y == k], z[y == k].mean(0)[None])).sum() for k in range(3))
    between = sum(1 - F.cosine_similarity(z[y == k].mean(0), z.mean(0), dim=0) for k in range(3))
    counts = pseudo[sure].bincount(minlength=3)
    separability = within / between * (counts.min() + 1) / (counts.max() + 1)
    adam(twin.network, 2.5 * classification + 1.5 * confusion + 0.5 * separability)
    ds, dt = (twin.discriminator(each.features.detach()).sigmoid() for each in (source, target))
    adam(twin.discriminator, -ds.log().mean() - (1 - dt).log().mean())
    assert_same_update(method, twin, ["network", "discriminator"])


@pytest.mark.parametrize("name", ["vada", "collab"])
def test_vada_and_collab(name):
    extra = {"mutual_weight": 0.4, "cluster_weight": 0.6, "orthogonality_weight": 0.7} if name == "collab" else {}
    method, twin, (xs, ys, xt) = prepared(name, domain_weight=0.3, source_vat_weight=0.8, target_weight=0.2, **extra)
    source, target = twin.network(xs), twin.network(xt)
    ds, dt = (twin.discriminator(each.middle.detach()).sigmoid() for each in (source, target))
    adam(twin.discriminator, -(ds.log().mean() + (1 - dt).log().mean()) / 2)

    torch.manual_seed(1)
    ds, dt = (twin.discriminator(each.middle).sigmoid() for each in (source, target))
    loss = F.cross_entropy(source.logits, ys) - 0.3 * ((1 - ds).log().mean() + dt.log().mean()) / 2
    loss += 0.2 * (entropy(target.logits) + vat(twin.network, xt, target.logits))
    loss += 0.8 * vat(twin.network, xs, source.logits)
    if name == "vada":
        adam(twin.network, loss)
        assert_same_update(method, twin, ["network", "discriminator"])
        return

    special, guesses = twin.specialist(xt), target.logits.argmax(1)
    f = F.normalize(special.features)
    centres = torch.stack([0.1 * f[guesses == k].sum(0) / max(1, (guesses == k).sum()) for k in range(3)])
    cluster = (f - centres[guesses]).square().sum(1).mean() + 0.7 * (centres @ centres.T - torch.eye(3)).square().sum()
    specialist_loss = 0.4 * kl(target.logits, special.logits) + 0.6 * cluster
    specialist_loss += 0.2 * vat(twin.specialist, xt, special.logits)
    adam(twin.network, loss + 0.4 * kl(special.logits, target.logits))
    adam(twin.specialist, specialist_loss)
    assert_same_update(method, twin, ["network", "specialist", "discriminator"])
    assert torch.allclose(method.centres, centres, atol=1e-6)
    assert method.delivered() is method.specialist_ema.network


def test_dirt_t():
    method, twin, (_, _, xt) = prepared("dirt-t", refine_steps=1, target_weight=0.2, teacher_weight=0.6)
    logits = twin.network(xt).logits
    torch.manual_seed(1)
    tether = kl(twin.teacher.eval()(xt).logits, logits)
    adam(twin.network, 0.2 * (entropy(logits) + vat(twin.network, xt, logits)) + 0.6 * tether)
    assert_same_update(method, twin, ["network"], stage=2)


def test_only_vada_s_clean_target_pass_updates_the_running_statistics():
    method, twin, (_, _, xt) = prepared("vada", source_vat_weight=1.0)
    twin.network(xt)
    Stepper(method, method.stages()[1]).run(0, 1)
    for (name, ours), expected in zip(method.network.named_buffers(), twin.network.buffers(), strict=True):
        assert "running" not in name or torch.allclose(ours, expected)
