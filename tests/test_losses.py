"""Each loss against its formula, written out with loops."""

import math

import pytest
import torch
from pytest import approx

from acclimate import losses

GENERATOR = torch.Generator().manual_seed(0)
A, B, C, D = (torch.randn(6, 4, generator=GENERATOR, dtype=torch.float64) * 2 for _ in range(4))
P, Q = A.softmax(1).tolist(), B.softmax(1).tolist()
LABELS = torch.tensor([0, 0, 1, 1, 1, 2])
MASK = torch.tensor([True, True, True, True, False, True])
NOTHING = torch.zeros(6, dtype=torch.bool)
log = math.log


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def sigmoids(logits):
    return [1 / (1 + math.exp(-value)) for value in logits.flatten().tolist()]


def over_pairs(term):
    return mean(sum(map(term, p, q)) for p, q in zip(P, Q, strict=True))


def distance(u, v):
    return float(1 - u @ v / (u.norm() * v.norm()))


def test_masked_cross_entropy():
    expected = mean(-log(P[row][LABELS[row]]) for row in range(6) if MASK[row])
    assert losses.masked_cross_entropy(A, LABELS, MASK) == approx(expected)
    assert losses.masked_cross_entropy(A, LABELS, NOTHING) == 0


def test_entropy_and_diversity():
    assert losses.entropy(A) == approx(over_pairs(lambda p, _: -p * log(p)))
    assert losses.diversity(A) == approx(sum(mean(column) * log(mean(column)) for column in zip(*P, strict=True)))


@pytest.mark.parametrize(
    ("kind", "term"),
    [
        ("kl", lambda p, q: q * log(q / p)),
        ("reverse-kl", lambda p, q: p * log(p / q)),
        ("cross-entropy", lambda p, q: -q * log(p)),
        ("squared-error", lambda p, q: (p - q) ** 2),
    ],
)
def test_similarity_holds_the_other_network_fixed(kind, term):
    ours, theirs = A.clone().requires_grad_(), B.clone().requires_grad_()
    loss = losses.similarity(ours, theirs, kind)
    loss.backward()
    assert loss.item() == approx(over_pairs(term))
    assert theirs.grad is None and ours.grad.any()


def test_discrimination_and_the_three_confusions():
    source, target = sigmoids(A), sigmoids(B)
    as_target = mean(-log(1 - d) for d in source)
    assert losses.discrimination(A, B) == approx(mean(-log(d) for d in source) + mean(-log(1 - d) for d in target))
    assert losses.confusion(A, B) == approx(as_target)
    assert losses.confusion(A, B, "swapped") == approx(as_target + mean(-log(d) for d in target))
    assert losses.confusion(A, B, "same") == approx(as_target + mean(-log(1 - d) for d in target))


def test_separability():
    groups = [A[(LABELS == label) & MASK] for label in range(3)]
    within = sum(distance(z, group.mean(0)) for group in groups for z in group)
    between = sum(distance(group.mean(0), A[MASK].mean(0)) for group in groups)
    assert losses.separability(A, LABELS, MASK, classes=5) == approx(within / between)


@pytest.mark.parametrize("mask", [NOTHING, LABELS == 1, MASK])
def test_separability_has_a_finite_gradient_whatever_is_missing(mask):
    features = A.clone().requires_grad_()
    losses.separability(features, LABELS, mask, classes=5).backward()
    assert features.grad.abs().max() < 100


def test_balancing_factor():
    assert losses.balancing_factor(LABELS, MASK, 3) == approx((1 + 1) / (2 + 1))
    assert losses.balancing_factor(LABELS, MASK, 4) == approx((0 + 1) / (2 + 1))


def test_centres_clustering_and_orthogonality():
    old, features = B[:4], A.clone().requires_grad_()
    centres = losses.accumulate_centres(old, features, LABELS, 0.9)
    expected = torch.stack([*(0.9 * old[k] + 0.1 * A[LABELS == k].mean(0) for k in range(3)), old[3]])
    assert torch.allclose(centres, expected)
    distances = (float((A[row] - expected[LABELS[row]]).square().sum()) for row in range(6))
    assert losses.clustering(A, LABELS, expected) == approx(mean(distances))
    products = (float(expected[i] @ expected[j]) - (i == j) for i in range(4) for j in range(4))
    assert losses.orthogonality(expected) == approx(sum(value**2 for value in products))
    losses.orthogonality(centres).backward()
    assert features.grad.abs().min() > 0


def test_virtual_adversarial_training_finds_the_worst_direction():
    # With two classes and a linear model, the prediction changes only along the difference of the weights.
    weights = C[:2]
    worst = (weights[0] - weights[1]) / (weights[0] - weights[1]).norm()

    def predict(inputs):
        return inputs @ weights.T / 10

    torch.manual_seed(0)
    direction = losses.adversarial_direction(predict, A, predict(A), 1e-3)
    assert torch.allclose((direction @ worst).abs(), torch.ones(6, dtype=torch.float64))
    p, q = predict(A).softmax(1), predict(A + 2 * direction).softmax(1)
    torch.manual_seed(0)
    assert losses.virtual_adversarial(predict, A, predict(A), 2, 1e-3) == approx(float((p * (p / q).log()).sum() / 6))


def test_reversal():
    values = A.clone().requires_grad_()
    reversed_values = losses.reverse_gradient(values, 0.3)
    (reversed_values * B).sum().backward()
    assert torch.equal(reversed_values, A) and torch.allclose(values.grad, -0.3 * B)
    assert losses.reversal_ramp(torch.tensor(0.2)) == approx(2 / (1 + math.exp(-2)) - 1)


def test_multi_kernel_mmd():
    both = [*A, *B]
    typical = mean(float((u - v).square().sum()) for u in both for v in both if u is not v)

    def kernel(first, second):
        pairs = [float((u - v).square().sum()) for u in first for v in second]
        return mean(sum(math.exp(-d / (typical * 2**power)) for power in range(-2, 3)) for d in pairs)

    assert losses.multi_kernel_mmd(A, B) == approx(kernel(A, A) + kernel(B, B) - 2 * kernel(A, B))


def test_coral():
    assert losses.coral(A, B) == approx(float((A.T.cov() - B.T.cov()).square().sum()) / (4 * 4**2))


def test_class_confusion():
    soft = (A / 2.5).softmax(1).tolist()
    weights = [1 + math.exp(sum(p * log(p) for p in row)) for row in soft]
    together = [
        [sum(w * row[i] * row[j] for w, row in zip(weights, soft, strict=True)) for j in range(4)] for i in range(4)
    ]
    assert losses.class_confusion(A) == approx(mean(1 - row[i] / sum(row) for i, row in enumerate(together)))


def test_margin_disparity():
    agree = mean(-log(C.softmax(1)[row, A[row].argmax()]) for row in range(6))
    disagree = mean(-log(1 - D.softmax(1)[row, B[row].argmax()]) for row in range(6))
    assert losses.margin_disparity(A, B, C, D) == approx(4 * agree + disagree)


def test_classifier_discrepancy():
    assert losses.classifier_discrepancy(A, B) == approx(over_pairs(lambda p, q: abs(p - q)) / 4)
