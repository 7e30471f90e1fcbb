"""Where skada has the same loss, ours gives the same number."""

import pytest
import torch

from acclimate import losses

deep = pytest.importorskip("skada.deep")
A, B, C, D = torch.randn(4, 16, 5, generator=torch.Generator().manual_seed(0))


def test_coral():
    assert losses.coral(A, B) == pytest.approx(float(deep.losses.deepcoral_loss(A, B)), rel=1e-4)


def test_class_confusion():
    assert losses.class_confusion(A) == pytest.approx(float(deep.losses.mcc_loss(A, T=2.5)), rel=1e-4)


@pytest.mark.parametrize("theirs", [deep.DANNLoss, deep.CDANLoss])
def test_discrimination(theirs):
    # skada's discriminator gives the probability of the target, and ours the logit of the source.
    expected = theirs()(1 - A[:, 0].sigmoid(), 1 - B[:, 0].sigmoid(), features_s=A, features_t=B)
    assert losses.discrimination(A[:, 0], B[:, 0]) == pytest.approx(float(expected), rel=1e-4)


def test_margin_disparity():
    theirs = deep.MDDLoss()
    theirs.disc_criterion_t.smoothing = 0.0  # the paper has none
    alike = B[:1].expand_as(B)  # skada pairs every target row with every row's label, which only then is harmless
    assert losses.margin_disparity(A, alike, C, D) == pytest.approx(float(theirs(A, alike, C, D)), rel=1e-4)
