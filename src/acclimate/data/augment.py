"""Augmentation of whole batches on the device. Choices are masks, never branches, so a CUDA graph can hold it."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.settings import Augmentation

# Lengths are in half-widths of the image: its edges are at -1 and 1.
ROTATION = math.radians(15)
SHEAR = 0.25
LOG_ZOOM = 0.25
LOG_ASPECT = 0.25
SHIFT = 0.15
CLUTTER_CHANCE = 0.3
CLUTTER_EDGE = (0.45, 0.85)
GAIN = 0.3
BLUR_SIGMA = 0.075
LIGHTING = 0.4
NOISE = 0.15
CUTOUT = 0.2
SMALLEST_CROP = 0.7
SENSOR_ZOOM = (0.4, 1.25)  # the share of each side that is seen
FEATURE_DROPOUT = 0.5
FEATURE_MIX = 0.4


def standardise(images: Tensor) -> Tensor:
    """Give each image zero mean and unit variance, over all its channels together."""
    centred = images - images.mean((1, 2, 3), keepdim=True)
    return centred * (centred.square().mean((1, 2, 3), keepdim=True) + 1e-4).rsqrt()


def _uniform(images: Tensor, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
    """One random number for each image, shaped to broadcast over it."""
    return images.new_empty(len(images), channels, *[1] * (images.ndim - 2)).uniform_(low, high)


class Warp(nn.Module):
    """Resample each image through its own affine map."""

    points: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        line = (torch.arange(size) + 0.5) * 2 / size - 1
        grid = torch.stack([line.expand(size, size), line[:, None].expand(size, size), torch.ones(size, size)])
        self.register_buffer("points", grid.flatten(1))

    def forward(self, images: Tensor, matrix: list[Tensor]) -> Tensor:
        count, _, height, width = images.shape
        grid = torch.stack(matrix, 1).view(count * 2, 3) @ self.points
        grid = grid.view(count, 2, height, width).permute(0, 2, 3, 1)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


class SymbolAugment(nn.Module):
    """Strong changes of pose, colour and light for digits, letters and signs. It never flips."""

    POSES = ("rotate", "zoom", "shift")
    LOOKS = ("clutter", "invert", "saturation", "gain", "blur", "lighting", "noise", "cutout")
    pose_limits: Tensor
    line: Tensor
    smoothing: Tensor
    waves: Tensor

    def __init__(self, size: int, enabled: Augmentation) -> None:
        super().__init__()
        self.looks = [kind for kind in self.LOOKS if getattr(enabled, kind)]
        self.posed = any(getattr(enabled, kind) for kind in self.POSES)
        limits = torch.tensor([[ROTATION, SHEAR], [LOG_ZOOM, LOG_ASPECT], [SHIFT, SHIFT]])
        limits *= torch.tensor([[getattr(enabled, kind)] for kind in self.POSES])
        self.register_buffer("pose_limits", limits.view(6, 1))
        self.warp = Warp(size)
        line = self.warp.points[0, :size].clone()
        smoothing = torch.exp(-(((line[:, None] - line) / BLUR_SIGMA) ** 2) / 2)
        waves = F.interpolate(torch.eye(9).view(9, 1, 3, 3), size, mode="bicubic", align_corners=True)
        self.register_buffer("line", line)
        self.register_buffer("smoothing", smoothing / smoothing.sum(1, keepdim=True))
        self.register_buffer("waves", waves.flatten(1))

    def forward(self, images: Tensor) -> Tensor:
        if self.posed:
            images = self.pose(images)
        for kind in self.looks:
            images = getattr(self, kind)(images)
        return images

    def pose(self, images: Tensor) -> Tensor:
        angle, shear, zoom, aspect, right, down = images.new_empty(6, len(images)).uniform_(-1, 1) * self.pose_limits
        cos, sin, tall, wide = angle.cos(), angle.sin(), zoom.exp(), (zoom + aspect).exp()
        across = [wide * cos, wide * (shear * cos - sin), right]
        return self.warp(images, [*across, tall * sin, tall * (cos + shear * sin), down])

    def clutter(self, images: Tensor) -> Tensor:
        """Paste strips of another image at the sides, as neighbouring symbols would intrude."""
        sides = (self.line < -_uniform(images, *CLUTTER_EDGE)) | (self.line > _uniform(images, *CLUTTER_EDGE))
        pasted = sides & (_uniform(images) < CLUTTER_CHANCE)
        return images.lerp(images.roll((1, len(self.line) // 2), (0, 3)), pasted.float())

    def invert(self, images: Tensor) -> Tensor:
        inverted = (_uniform(images) < 0.5).float()
        return torch.addcmul(inverted, images, 1 - 2 * inverted)

    def saturation(self, images: Tensor) -> Tensor:
        return images.mean(1, keepdim=True).lerp(images, _uniform(images, 0, 2))

    def gain(self, images: Tensor) -> Tensor:
        return images * _uniform(images, 1 - GAIN, 1 + GAIN, channels=3)

    def blur(self, images: Tensor) -> Tensor:
        """A negative amount sharpens."""
        return images.lerp(self.smoothing @ images @ self.smoothing.T, _uniform(images, -1, 1))

    def lighting(self, images: Tensor) -> Tensor:
        """Smooth fields scale and shift the brightness, in proportion to the image's own contrast."""
        mean, contrast = _level(images)
        fields = (images.new_empty(len(images) * 2, 9).normal_() @ self.waves).view(-1, 2, *images.shape[2:])
        scale, shift = (fields * _uniform(images, 0, LIGHTING)).split(1, dim=1)
        return torch.addcmul(shift * contrast - mean * scale / 2, images, 1 + scale / 2)

    def noise(self, images: Tensor) -> Tensor:
        return images + torch.randn_like(images[:, :1]) * (_uniform(images, 0, NOISE) * _level(images)[1])

    def cutout(self, images: Tensor) -> Tensor:
        columns = (self.line - _uniform(images, -1, 1)).abs() < CUTOUT
        rows = (self.line[:, None] - _uniform(images, -1, 1)).abs() < CUTOUT
        hidden = (columns & (_uniform(images) < 0.5)) & rows
        return images.lerp(images.mean((1, 2, 3), keepdim=True), hidden.float())


def _level(images: Tensor) -> tuple[Tensor, Tensor]:
    mean = images.mean((1, 2, 3), keepdim=True)
    return mean, (images - mean).square().mean((1, 2, 3), keepdim=True).sqrt()


class PhotoAugment(nn.Module):
    """Rescale and crop, for a pretrained backbone that is being fine-tuned."""

    def __init__(self, size: int, enabled: Augmentation) -> None:
        super().__init__()
        self.enabled = enabled
        self.warp = Warp(size)

    def forward(self, images: Tensor) -> Tensor:
        if not self.enabled.crop:
            return images
        side = images.new_empty(len(images)).uniform_(SMALLEST_CROP, 1)
        right, down = images.new_empty(2, len(images)).uniform_(-1, 1) * (1 - side)
        zero = torch.zeros_like(side)
        return self.warp(images, [side, zero, right, zero, side, down])


class FeatureAugment(nn.Module):
    """Noise for cached features: blend in a little of another image's, and drop half of them to `centre`."""

    centre: Tensor

    def __init__(self, enabled: Augmentation, centre: Tensor) -> None:
        super().__init__()
        self.enabled = enabled
        self.register_buffer("centre", centre)

    def forward(self, features: Tensor) -> Tensor:
        if self.enabled.mix:
            partners = torch.rand(len(features), device=features.device).argsort()
            features = features.lerp(features[partners], _uniform(features, 0, FEATURE_MIX))
        if self.enabled.dropout:
            kept = torch.rand_like(features) >= FEATURE_DROPOUT
            features = self.centre.lerp(features, kept / (1 - FEATURE_DROPOUT))
        return features


class SensorAugment(nn.Module):
    """What another lens, stain or sensor might do: zoom, turn, flip, colour and blur. It also shrinks to `size`."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int, enabled: Augmentation, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.size, self.enabled = size, enabled
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        enabled, count = self.enabled, len(images)
        zoom, angle, turned, flipped, right, down = images.new_empty(6, count).uniform_()
        side = (math.log(SENSOR_ZOOM[0]) + zoom * math.log(SENSOR_ZOOM[1] / SENSOR_ZOOM[0])).mul(enabled.zoom).exp()
        angle, mirror = (
            2 * math.pi * angle * (turned < 0.5) * enabled.rotate,
            1 - 2.0 * (flipped < 0.5) * enabled.rotate,
        )
        room, cos, sin = (1 - side).clamp_min(0.1) * enabled.shift, side * angle.cos(), side * angle.sin()
        matrix = torch.stack([cos * mirror, -sin, (right - 0.5) * room, sin * mirror, cos, (down - 0.5) * room], 1)
        grid = F.affine_grid(matrix.view(count, 2, 3), [count, 3, self.size, self.size], align_corners=False)
        images = (F.grid_sample(images, grid, padding_mode="reflection", align_corners=False) - self.mean) / self.std
        if enabled.saturation:
            images = images.mean(1, keepdim=True).lerp(images, _uniform(images, 0, 1.6))
        if enabled.gain:
            level, gain = (
                images.mean((1, 2, 3), keepdim=True),
                _uniform(images, 0.6, 1.4) * _uniform(images, 0.85, 1.15, 3),
            )
            images = (images - level) * gain + level + _uniform(images, -0.4, 0.4) + _uniform(images, -0.2, 0.2, 3)
        if enabled.blur:  # a negative amount sharpens
            smooth = F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="replicate"), 3, 1)
            images = images.lerp(smooth, _uniform(images, -0.5, 1.2).clamp_max(1))
        return images * self.std + self.mean
