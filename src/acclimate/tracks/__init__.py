"""A track owns every choice that depends on the kind of backbone: its extractor, head, augmentation and budget."""

from collections.abc import Mapping

from torch import Tensor, nn

from acclimate.tracks.base import Track
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.committee import CommitteeTrack
from acclimate.tracks.frozen import FrozenTrack
from acclimate.tracks.trained import FineTunedTrack, ScratchTrack

__all__ = ["Blueprint", "Track", "track_for"]


def track_for(
    blueprint: Blueprint,
    encoder: nn.Module | None = None,
    weights_file: str = "",
    saved: Mapping[str, Tensor] | None = None,
) -> Track:
    """`encoder` is the user's own. `saved` holds a saved model's weights, or is empty for random ones.

    Without it, the published weights are downloaded.
    """
    if blueprint.frozen:
        return (CommitteeTrack if blueprint.members else FrozenTrack).of(blueprint, saved)
    kind = FineTunedTrack if blueprint.pretrained else ScratchTrack
    return kind.of(blueprint, encoder, weights_file, with_pretrained=saved is None)
