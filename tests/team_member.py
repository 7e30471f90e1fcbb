"""Run by test_team.py under torchrun. Saves what this process did."""

import sys
from unittest.mock import patch

import torch

import acclimate
from acclimate import losses
from acclimate.data import stream
from acclimate.data.decode import decode_chunk
from acclimate.data.domains import as_input
from acclimate.data.layouts import open_images
from acclimate.data.store import decode_to_store
from acclimate.methods import registered
from acclimate.settings import Settings
from acclimate.task import Task
from acclimate.team import present_team

source, target, backbone, folder = sys.argv[1:]
brief = {"warm_steps": 2, "steps": 3, "batch": 8}
runs = {name: (name, brief) for name in registered()}
runs["students"] = "auto", brief | {"student_steps": 2, "teachers": 2}
seen = {"weights": {}}
for name, (method, options) in runs.items():
    model = acclimate.adapt(source, f"{target}/ring", method=method, backbone="compact", device="cpu", options=options)
    seen["weights"][name] = model.module.state_dict()
team = present_team()

settings = Settings(backbone=backbone, device="cpu")
task = Task.prepare(open_images(source, "source"), open_images(source, "target"), settings)
_ = task.problem, task.backbone.input_width  # from here on, only the target is new
images, blueprint = open_images(target, "target"), task.backbone.blueprint
with patch.object(stream, "decode_chunk", side_effect=decode_chunk) as decoding:
    store = decode_to_store(images, blueprint.resize)
seen["decoded"] = sum(len(call.args[0]) for call in decoding.call_args_list)
seen["pixels"] = store.pixels.copy()
seen["pixels_alone"] = decode_chunk(images.names, blueprint.resize, images.reading).pixels[store.rows]

counts = []
task = Task(task.source, task.source_labels, store, task.classes, task.backbone, task.hardware)
with task.backbone.prefix.register_forward_hook(lambda _, inputs, output: counts.append(len(output))):
    seen["features"] = task.problem.target.copy()
seen["encoded"] = sum(counts)
seen["features_alone"] = task.backbone.prefix(as_input(torch.tensor(store.pixels))).numpy()

counts.clear()
method = task.problem.new_method(settings)
with method.network.register_forward_hook(lambda _, inputs, output: counts.append(len(output.logits))):
    method.before_round(0.0)
seen["labelled"] = sum(counts)

seen["batch"] = torch.randn(8, 5, generator=torch.Generator().manual_seed(0))
own = seen["batch"].chunk(2)[team.rank].clone().requires_grad_()
labels = team.whole_batch((torch.arange(8) % 3).chunk(2)[team.rank])
losses.separability(team.whole_batch(own), labels, labels >= 0, 3).backward()
seen["gradient"] = own.grad
torch.save(seen, f"{folder}/{team.rank}.pt")
