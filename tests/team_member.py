"""Run by test_team.py under torchrun. Saves what this process did."""

import sys
from dataclasses import replace
from unittest.mock import patch

import torch

import acclimate
from acclimate import losses
from acclimate.data import stream
from acclimate.data.decode import decode_chunk
from acclimate.data.domains import as_images
from acclimate.data.layouts import open_images
from acclimate.data.store import decode_to_store
from acclimate.methods import registered
from acclimate.pipeline.sources import LabelledSource
from acclimate.runtime.distributed import current_group
from acclimate.settings import Settings

source, target, backbone, folder = sys.argv[1:]
brief = {"warm_steps": 2, "steps": 3, "batch": 8}
runs = {name: (name, brief) for name in registered()}
runs["students"] = "auto", brief | {"student_steps": 2, "teachers": 2}
seen = {"weights": {}}
for name, (method, options) in runs.items():
    model = acclimate.adapt(source, f"{target}/ring", method=method, backbone="compact", device="cpu", options=options)
    seen["weights"][name] = model.module.state_dict()
team = current_group()

settings = Settings(backbone=backbone, device="cpu")
task = LabelledSource(open_images(source, "source")).prepare(open_images(source, "target"), settings)
task.arrays_for(settings)  # from here on, only the target is new
images, blueprint = open_images(target, "target"), task.track.blueprint
with patch.object(stream, "decode_chunk", side_effect=decode_chunk) as decoding:
    store = decode_to_store(images, blueprint.resize)
seen["decoded"] = sum(len(call.args[0]) for call in decoding.call_args_list)
seen["pixels"] = store.pixels.copy()
seen["pixels_alone"] = decode_chunk(images.names, blueprint.resize, images.reading).pixels[store.rows]

counts = []
task, extractor = replace(task, target=store), task.track.extractor
with patch.object(extractor, "encode", side_effect=extractor.encode) as encoding:
    seen["features"] = extractor.rows(store, task.hardware, "").copy()
seen["encoded"] = sum(len(call.args[0]) for call in encoding.call_args_list)
seen["features_alone"] = extractor.module(as_images(torch.tensor(store.pixels))).numpy()

method = task.arrays_for(settings).new_method(settings)
with method.network.register_forward_hook(lambda _, inputs, output: counts.append(len(output.logits))):
    method.before_round(0.0)
seen["labelled"] = sum(counts)

seen["batch"] = torch.randn(8, 5, generator=torch.Generator().manual_seed(0))
own = seen["batch"].chunk(2)[team.rank].clone().requires_grad_()
labels = team.whole_batch((torch.arange(8) % 3).chunk(2)[team.rank])
losses.separability(team.whole_batch(own), labels, labels >= 0, 3).backward()
seen["gradient"] = own.grad
torch.save(seen, f"{folder}/{team.rank}.pt")
