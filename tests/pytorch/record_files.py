"""Writes tensor files as NumPy and PyTorch do, and what spool-inspect must print for them."""

import json
import pathlib
import shutil
import warnings
import zipfile
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file

HERE = pathlib.Path(__file__).parent
FILES = HERE / "files"
WIDENED = {"int8": "i32", "int16": "i32", "uint16": "i32", "uint32": "i64", "uint64": "i64", "bool": "bool"}
NAMES = WIDENED | {"uint8": "u8", "int32": "i32", "int64": "i64", "float16": "f16", "float32": "f32", "float64": "f64"}
listing = []


def expect(file, arrays, dtype=None):
    listing.append(f"== {file}")
    for name, array in sorted(arrays.items(), key=lambda item: item[0].encode()):
        values = " ".join(f"{v:.17g}" if array.dtype.kind == "f" else str(int(v)) for v in array.flatten()[:6].tolist())
        spec = f"{dtype or NAMES[array.dtype.name]}[{','.join(map(str, array.shape))}]"
        listing.append(f"{name}\t{spec}\t{values}")


def sample(dtype):
    if dtype == "bool":
        return np.array([[True, False, False], [True, True, False]])
    if dtype.startswith("float"):
        return np.array([[0.5, -2, np.inf], [np.nan, 1024, -0.125]], dtype)
    limits = np.iinfo(dtype)
    return np.array([[limits.min, min(limits.max, 2**63 - 1), 0], [1, 2, 100]], dtype)


def npy(stem, array, version=None):
    with open(FILES / f"{stem}.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    expect(f"{stem}.npy", {stem: array})


shutil.rmtree(FILES, ignore_errors=True)
(FILES / "refused").mkdir(parents=True)
warnings.simplefilter("ignore")
counting = np.arange(24.0).reshape(2, 3, 4)
arrays = {dtype: sample(dtype) for dtype in NAMES} | {
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3), "float32"),
    "权重/größe.α": np.arange(8, dtype="int32"),
}

npy("plain", sample("float32"))
npy("fortran", np.asfortranarray(counting))
npy("version2", np.array(7), (2, 0))
npy("version3", np.asfortranarray(sample("int16").astype(">i2")), (3, 0))
np.savez(FILES / "stored.npz", **arrays)
expect("stored.npz", arrays)
swapped = {name: array.astype(array.dtype.newbyteorder(">")) for name, array in arrays.items()}
np.savez_compressed(FILES / "compressed_big_endian.npz", **swapped)
expect("compressed_big_endian.npz", arrays)
# With so low a limit, zipfile writes the records that it otherwise keeps for archives past 2 GB.
with mock.patch.object(zipfile, "ZIP64_LIMIT", 16):
    np.savez_compressed(FILES / "zip64.npz", a=counting, b=sample("uint8"))
expect("zip64.npz", {"a": counting, "b": sample("uint8")})
np.savez(FILES / "nothing.npz")
expect("nothing.npz", {})

tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
save_file(tensors, FILES / "all.safetensors", {"format": "pt", "著者": "nobody"})
expect("all.safetensors", arrays)
save_file({"w": tensors["float32"].bfloat16()}, FILES / "bf16.safetensors")
expect("bf16.safetensors", {"w": sample("float32")}, "bf16")
shards = {"one.safetensors": ["int8", "scalar"], "two.safetensors": ["float16"]}
for shard, names in shards.items():
    save_file({name: tensors[name] for name in names}, FILES / shard)
weight_map = {name: shard for shard, names in shards.items() for name in names}
(FILES / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
expect("model.safetensors.index.json", {name: arrays[name] for name in weight_map})

torch.save({"w": torch.ones(1)}, FILES / "refused/zipped.pt")
torch.save({"w": torch.ones(1)}, FILES / "refused/legacy.pt", _use_new_zipfile_serialization=False)
np.save(FILES / "refused/objects.npy", np.array([{}, None]))
np.savez(FILES / "complex.npz", z=np.ones(2, "complex64"))
np.save(FILES / "refused/structured.npy", np.zeros(2, [("a", "f4"), ("b", "i4")]))
np.save(FILES / "refused/strings.npy", np.array(["a"]))
np.save(FILES / "refused/huge.npy", np.array([2**63], "uint64"))
save_file({"z": torch.ones(2, dtype=torch.complex64)}, FILES / "complex.safetensors")
(HERE / "files.txt").write_text("\n".join(listing) + "\n")
