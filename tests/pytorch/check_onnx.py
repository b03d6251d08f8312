"""Holds ONNX import and export against the onnx package and ONNX Runtime. See README.md."""

import collections
import pathlib
import re
import subprocess
import sys
import tempfile

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

RUN = pathlib.Path(__file__).parent / "../../build/tools/spool-run"
DTYPES = {1, 2, 3, 6, 7, 9, 10, 11, 14, 15, 16}


def plain(x):
    x = np.asarray(onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x)
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else x


def agree(got, want, rtol, atol):
    return (got.shape, got.dtype) == (want.shape, want.dtype) and np.allclose(got, want, rtol, atol, equal_nan=True)


def node_test(case, work):
    graph = case.model.graph
    onnx.save(case.model, f"{work}/m.onnx")
    for inputs, outputs in case.data_sets:
        np.savez(f"{work}/in.npz", **{port.name: plain(x) for port, x in zip(graph.input, inputs)})
        status = subprocess.run([RUN, f"{work}/m.onnx", f"{work}/in.npz", f"{work}/out.npz"], capture_output=True)
        if status.returncode != 0:
            return "refused" if status.returncode == 1 else "wrong"
        for port, want in zip(graph.output, outputs):
            # As the package's own runner does for bfloat16.
            rtol = max(case.rtol, 2**-6) if port.type.tensor_type.elem_type == 16 else case.rtol
            if not agree(np.load(f"{work}/out.npz")[port.name], plain(want), rtol, case.atol):
                return "wrong"
    return "right"


def node_tests():
    with tempfile.TemporaryDirectory() as work:
        for case in collect_testcases(None):
            ports = [*case.model.graph.input, *case.model.graph.output]
            draws = re.search("bernoulli|training_dropout(?!_zero)|random", case.name)
            if not draws and all(port.type.tensor_type.elem_type in DTYPES for port in ports):
                yield case.name, node_test(case, work)


def saved_model(path):
    onnx.checker.check_model(path, full_check=True)
    try:
        session = onnxruntime.InferenceSession(path)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return "no kernel in ONNX Runtime"
    if any("bfloat16" in port.type for port in session.get_inputs()):
        return "no dtype in NumPy"
    want = np.load(path.with_suffix(".out.npz"))
    got = session.run(want.files, dict(np.load(path.with_suffix(".in.npz"))))
    return "right" if all(agree(x, want[name], 2e-5, 2e-5) for name, x in zip(want.files, got)) else "wrong"


def saved_models(folder):
    return ((path.stem, saved_model(path)) for path in sorted(pathlib.Path(folder).glob("*.onnx")))


counts = collections.Counter()
for test, outcome in saved_models(sys.argv[1]) if len(sys.argv) > 1 else node_tests():
    counts[outcome] += 1
    if outcome != "right":
        print(f"{test}: {outcome}")
print(dict(counts))
