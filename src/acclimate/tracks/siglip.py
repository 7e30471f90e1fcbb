"""SigLIP2, from Google's checkpoint into timm's layers, so that a saved model needs no other library."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import safetensors
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.nets.trunk import Trunk
from acclimate.runtime import cache, progress
from acclimate.runtime.feature_cache import FeatureCache
from acclimate.runtime.seeding import own_random_state
from acclimate.tracks import pretrained
from acclimate.tracks.blueprint import Blueprint

REPOSITORY = "google/siglip2-base-patch16-224"
WEIGHTS = "model.safetensors"
IMAGE_SIZE = 160  # half the work of 224 px, for about two points of zero-shot accuracy; at 128 px it collapses
WIDTH, DEPTH, HEADS, PATCH, TOKENS = 768, 12, 12, 16, 64
PROMPTS = ("this is a photo of {}.", "{}")
BLOCK_PARTS = {
    "norm1": "layer_norm1",
    "norm2": "layer_norm2",
    "attn.proj": "self_attn.out_proj",
    "mlp.fc1": "mlp.fc1",
    "mlp.fc2": "mlp.fc2",
}
VISION_PARTS = {
    "patch_embed.proj": "embeddings.patch_embedding",
    "norm": "post_layernorm",
    "attn_pool.proj": "head.attention.out_proj",
    "attn_pool.norm": "head.layernorm",
    "attn_pool.mlp.fc1": "head.mlp.fc1",
    "attn_pool.mlp.fc2": "head.mlp.fc2",
}
BLUEPRINT = Blueprint(
    backbone=REPOSITORY.partition("/")[2],
    image_size=IMAGE_SIZE,
    resample="bicubic",
    pretrained=True,
    frozen=True,
    architecture="vit_base_patch16_siglip_224",
    arguments={"img_size": IMAGE_SIZE, "act_layer": "gelu_tanh"},
    mean=[0.5] * 3,
    std=[0.5] * 3,
    licence="apache-2.0",
    own_pooling=True,
    role="reads names",
)


def _fetched(name: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(path := try_to_load_from_cache(REPOSITORY, name), str):
        return path
    if name == WEIGHTS:
        progress.write("Downloading SigLIP2 once: 1.5 GB. --effort quick does without it.")
    with pretrained.explained(f"hf-hub:{REPOSITORY}", "use --effort quick, or one --backbone that you have."):
        return hf_hub_download(REPOSITORY, name)


def _blocks(file: Any, tower: str) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for number in range(DEPTH):
        for kind in ("weight", "bias"):
            layer = f"{tower}.encoder.layers.{number}"
            weights |= {
                f"{number}.{ours}.{kind}": file.get_tensor(f"{layer}.{theirs}.{kind}")
                for ours, theirs in BLOCK_PARTS.items()
            }
            weights[f"{number}.attn.qkv.{kind}"] = torch.cat(
                [file.get_tensor(f"{layer}.self_attn.{each}_proj.{kind}") for each in "qkv"]
            )
    return weights


def vision_trunk(blueprint: Blueprint) -> Trunk:
    with safetensors.safe_open(_fetched(WEIGHTS), "pt") as file:

        def read(name: str) -> Tensor:
            return file.get_tensor(f"vision_model.{name}")

        weights = {f"blocks.{name}": each for name, each in _blocks(file, "vision_model").items()}
        for kind in ("weight", "bias"):
            weights |= {f"{ours}.{kind}": read(f"{theirs}.{kind}") for ours, theirs in VISION_PARTS.items()}
            query, rest = read(f"head.attention.in_proj_{kind}").split([WIDTH, 2 * WIDTH])
            weights |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": rest}
        grid = read("embeddings.position_embedding.weight").T.unflatten(1, (14, 14))[None]
        positions = F.interpolate(grid, blueprint.image_size // PATCH, mode="bicubic").flatten(2).mT
        trunk = pretrained.empty_trunk(blueprint)
        trunk.model.load_state_dict(weights | {"pos_embed": positions, "attn_pool.latent": read("head.probe")})
    return trunk


def embed_names(names: Sequence[str]) -> Tensor:
    """A unit vector for each name or description, in the space of the vision side's features."""
    texts = [prompt.format(re.sub(r"[_\s]+", " ", name).lower()) for name in names for prompt in PROMPTS]
    store, keys = FeatureCache(cache.digest(REPOSITORY, "text")), [text.encode(errors="replace") for text in texts]
    found = store.get(keys)
    if new := [key for key in dict.fromkeys(keys) if key not in found]:
        encoded = dict(zip(new, _encode_texts([key.decode() for key in new]).numpy(), strict=True))
        store.put(encoded)
        found |= encoded
    return F.normalize(torch.from_numpy(np.stack([found[key] for key in keys])).unflatten(0, (len(names), -1)).mean(1))


@torch.no_grad()
def _encode_texts(texts: list[str]) -> Tensor:
    from timm.models.vision_transformer import Block
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(_fetched("tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    layers: dict[str, Any] = {"act_layer": partial(nn.GELU, "tanh"), "norm_layer": partial(nn.LayerNorm, eps=1e-6)}
    with own_random_state(), torch.device("meta"):
        blocks = nn.Sequential(*(Block(WIDTH, HEADS, qkv_bias=True, **layers) for _ in range(DEPTH))).eval()
    with safetensors.safe_open(_fetched(WEIGHTS), "pt") as file:
        blocks.load_state_dict(_blocks(file, "text_model"), assign=True)
        norm, head = (
            [file.get_tensor(f"text_model.{name}.{kind}") for kind in ("weight", "bias")]
            for name in ("final_layer_norm", "head")
        )
        vocabulary = file.get_slice(
            "text_model.embeddings.token_embedding.weight"
        )  # 790 MB, of which a few rows are read
        positions, encoded = file.get_tensor("text_model.embeddings.position_embedding.weight"), []
        for part in progress.following(
            (texts[start : start + 16] for start in range(0, len(texts), 16)), "Reading the names", len(texts)
        ):
            tokens = torch.stack(
                [torch.cat([vocabulary[i : i + 1] for i in each.ids]) for each in tokenizer.encode_batch(part)]
            )
            encoded.append(
                F.linear(F.layer_norm(blocks(tokens + positions)[:, -1], [WIDTH], norm[0], norm[1], 1e-6), *head)
            )
    return F.normalize(torch.cat(encoded))
