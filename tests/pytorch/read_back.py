"""Has Spool write every kind of file again, and checks what Python reads from those."""

import json
import pathlib
import subprocess
import tempfile
import zipfile

import numpy as np
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

HERE = pathlib.Path(__file__).parent


def assert_same(got, want):
    assert sorted(got) == sorted(want)
    for name, array in want.items():
        assert tuple(got[name].shape) == array.shape, name
        np.testing.assert_array_equal(got[name].float() if got[name].dtype == torch.bfloat16 else got[name], array)


with tempfile.TemporaryDirectory() as work:
    out = pathlib.Path(work)
    subprocess.check_call([HERE / "../../build/tests/write_files", HERE / "files/stored.npz", out])
    source = dict(np.load(HERE / "files/stored.npz"))
    source["bfloat16"] = source["float32"]
    for name in ("stored.npz", "compressed.npz"):
        assert zipfile.ZipFile(out / name).testzip() is None
        assert_same(np.load(out / name), source)
    assert_same(np.load(out / "nothing.npz"), {})
    assert_same({"scalar": np.load(out / "scalar.npy")}, {"scalar": source["scalar"]})
    assert_same(load_file(out / "all.safetensors"), source)
    index = json.loads((out / "model.safetensors.index.json").read_text())["weight_map"]
    assert_same({name: load_file(out / shard)[name] for name, shard in index.items()}, source)
    events = EventAccumulator(str(out / "log")).Reload().Scalars("loss/训练")
    assert [(event.step, event.value) for event in events] == [(0, 2.5), (300, -0.125)]
print("Python reads all that Spool wrote")
