"""Writes onnx/: small models, with the results that PyTorch or ONNX Runtime gives for them. See README.md."""

import io
import pathlib

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn
from torch.nn import functional as F

FOLDER = pathlib.Path(__file__).parent / "onnx"


class Mobile(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.Hardswish())
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.ReLU6(), nn.Conv2d(4, 4, 1))
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x) * F.hardsigmoid(F.adaptive_avg_pool2d(x, 1))
        return self.head(x.mean((2, 3)))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.norm = nn.Conv2d(3, 4, 3, padding=1), nn.GroupNorm(2, 4)
        self.up, self.out = nn.ConvTranspose2d(4, 2, 2, 2), nn.Conv2d(10, 1, 1)

    def forward(self, x):
        x = F.silu(self.norm(self.down(x)))
        small = F.max_pool2d(x, 2)
        return self.out(torch.cat([x, self.up(small), F.interpolate(small, x.shape[2:], mode="bilinear")], 1))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Parameter(torch.randn(1, 1, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 8, 0, "gelu", batch_first=True, norm_first=True)

    def forward(self, x):
        return self.block(torch.cat([self.first.expand(x.shape[0], -1, -1), x], 1))[:, 0]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 3, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(6, 2, bidirectional=True, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0]


def record_exported(name, model, shape, opset):
    file = io.BytesIO()
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(model.eval(), (torch.randn(2, *shape),), file, dynamo=False, opset_version=opset, **names)
    (FOLDER / f"{name}.onnx").write_bytes(file.getvalue())
    x = torch.randn(3, *shape, requires_grad=True)
    y = model(x)
    y.sin().sum().backward()
    np.savez(FOLDER / name, **{"in.x": x.detach(), "out.y": y.detach(), "gradient.x": x.grad})


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21, "example" : 1]>' + text)


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs)))


CONSTANTS = """int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, int64[1] far = {-99}, int64 axis = {1},
    int64[2] pair = {2, -1}, int64[2,2] points = {0, 1, 2, -1}, int64[2,4] places = {0, 2, 0, 1, 0, 1, 2, 1},
    int64[4] pads = {1, 2, 2, -1}, int64[4] sizes = {1, 4, 3, 7}, float[4] scales = {1, 1, 1.5, 0.6}, int64 depth = {4},
    float[2] levels = {-1, 3}, float step = {0.02}, int8 zero = {3}, int32[2] lengths = {3, 1}, int64[2] ends = {2, 4},
    int64[2] classes = {3, 0}, float low = {-0.5}"""
SHAPES = {"m": (3, 4), "rows": (2, 4), "v": (4,), "image": (1, 4, 4, 5), "filter": (4, 2, 2, 3), "grid": (1, 2, 3, 2)}
SHAPES |= {"sequence": (3, 2, 2), "w3": (1, 6, 2), "r3": (1, 6, 2), "w4": (2, 8, 2), "r4": (2, 8, 2), "w1": (1, 2, 2)}
OPERATORS = """
    Selu(m); Celu<alpha=2.0>(m); Elu(m); Softsign(m); Mish(m); HardSigmoid(m); PRelu(m, v); Shrink<bias=0.1>(m)
    Gelu<approximate="tanh">(m); Clip(m, low); Mod<fmod=1>(m, v); Mod(places, two); Div(pair, two); Mean(m, v, m)
    ThresholdedRelu(m); Cast<to=6>(m); Slice(m, back, far, one, back); Pad<mode="reflect">(m, pads); Tile(m, ends)
    Pad<mode="wrap">(m, pads); Trilu<upper=0>(m, axis); DepthToSpace<blocksize=2, mode="CRD">(image); EyeLike<k=1>(m)
    Split<axis=1, num_outputs=2>(m) 2; Flatten<axis=-1>(image); Shape<start=1>(image); Gather<axis=1>(m, points)
    GatherND(m, points); GatherElements(m, places); ScatterND<reduction="add">(m, points, levels)
    ScatterElements<reduction="mul">(m, places, rows); ScatterElements<reduction="max">(m, places, rows)
    ScatterElements<reduction="min">(m, places, rows); OneHot<axis=0>(pair, depth, levels); NonZero(places)
    TopK<largest=0>(m, two) 2; Unique(places) 4; ReverseSequence<batch_axis=0, time_axis=1>(rows, ends)
    ReduceL2(m, one); ReduceLogSumExp<keepdims=0>(m); ReduceProd(m, back); ArgMin<select_last_index=1>(places)
    CumSum<exclusive=1, reverse=1>(m, axis); Hardmax<axis=0>(m); LogSoftmax<axis=1>(image); LRN<size=3>(image)
    Gemm<transB=1, alpha=0.5, beta=2.0>(m, rows, levels); Einsum<equation="ij,kj->ki">(m, rows); Det(sequence)
    InstanceNormalization(image, v, v); LayerNormalization(m, v, v); LpNormalization<p=1>(m)
    SoftmaxCrossEntropyLoss(rows, classes, scales); Conv<group=2, auto_pad="SAME_LOWER", strides=[2,2]>(image, filter, v)
    ConvTranspose<strides=[2,1], pads=[1,0,0,1], output_padding=[1,0]>(image, filter)
    MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(image) 2; LpPool<kernel_shape=[2,3]>(image)
    AveragePool<kernel_shape=[3,2], pads=[1,0,0,1]>(image); GlobalMaxPool(image); Resize(image, , scales)
    Resize<mode="cubic">(image, , , sizes); Resize<mode="linear", antialias=1>(image, , , sizes)
    Resize<mode="linear", coordinate_transformation_mode="align_corners">(image, , , sizes); GridSample(image, grid)
    GridSample<mode="nearest", padding_mode="border">(image, grid); QuantizeLinear(m, step, zero)
    GridSample<padding_mode="reflection", align_corners=1>(image, grid); GridSample<mode="cubic">(image, grid)
    DynamicQuantizeLinear(m) 3; DFT(sequence); HannWindow(depth); RNN<hidden_size=2>(sequence, w1, w1) 2
    GRU<hidden_size=2>(sequence, w3, r3) 2; GRU<hidden_size=2, linear_before_reset=1>(sequence, w3, r3, , lengths) 2
    LSTM<hidden_size=2, direction="bidirectional">(sequence, w4, r4, , lengths) 3"""

CONTROL = """control (float[3,2] x) => (float[2] y) <float[2] start = {0.5, -1}, float zero = {0}, float limit = {50}> {
    total = ReduceSum<keepdims=0>(x)
    positive = Greater(total, zero)
    chosen = If<then_branch = a () => (float[3,2] s) { s = example.Swish<gain=2.0>(x) },
                else_branch = b () => (float[3,2] c) { c = Cos(x) }>(positive)
    last, all = Scan<num_scan_inputs=1, body = step (float[2] carry, float[2] row) => (float[2] next, float[2] out) {
        sum = Add(carry, row)
        next = Tanh(sum)
        out = Mul(carry, total) }>(start, chosen)
    y = Loop<body = grow (int64 i, bool goes, float[2] z) => (bool again, float[2] doubled) {
        doubled = Add(z, z)
        size = ReduceL1<keepdims=0>(doubled)
        again = Less(size, limit) }>(, positive, last)
}
<domain: "example", opset_import: ["" : 21]>
Swish<gain>(input) => (output) {
    factor = Constant<value_float: float = @gain>()
    scaled = Mul(input, factor)
    gate = Sigmoid(scaled)
    output = Mul(input, gate)
}"""


def record_operators():
    inputs = {name: torch.randn(shape).numpy() for name, shape in SHAPES.items()}
    nodes, outputs = [], []
    for call in filter(None, (part.strip() for part in OPERATORS.replace("\n", ";").split(";"))):
        call, count = call.rsplit(")", 1)
        names = [f"{call.replace('<', '(').split('(')[0]}_{len(outputs) + i}" for i in range(int(count or 1))]
        nodes.append(f"{', '.join(names)} = {call})")
        outputs += names
    declared = ", ".join(f"float{list(shape)} {name}" for name, shape in SHAPES.items())
    model = parse(f"operators ({declared}) => ({', '.join(outputs)}) <{CONSTANTS}> {{ {' '.join(nodes)} }}")
    onnx.save(model, FOLDER / "operators.onnx")
    arrays = {f"in.{name}": x for name, x in inputs.items()} | {f"out.{k}": y for k, y in run(model, inputs).items()}
    np.savez_compressed(FOLDER / "operators", **arrays)


def record_structures():
    control = parse(CONTROL)
    onnx.save(control, FOLDER / "control.onnx")
    x = torch.rand(3, 2).numpy()
    results = {"out.y": run(control, {"x": x})["y"], "out.negated": run(control, {"x": -x})["y"]}
    np.savez(FOLDER / "control", **{"in.x": x}, **results)
    lacking = "lacking (float[2] x) => (float[2] y) { z = example.Mine(x) y = StringNormalizer(z) }"
    onnx.save(parse(lacking), FOLDER / "lacking.onnx")
    external = 'external (float[2] x) => (float[2] y) <float[2] w = ["location": "weights.bin", "offset": "4"]>'
    (FOLDER / "external.onnx").write_bytes(parse(external + "{ y = Mul(x, w) }").SerializeToString())


torch.manual_seed(0)
FOLDER.mkdir(exist_ok=True)
record_exported("mobile", Mobile(), (3, 8, 8), 11)
record_exported("unet", UNet(), (3, 4, 6), 13)
record_exported("transformer", Transformer(), (3, 8), 14)
record_exported("recurrent", Recurrent(), (5, 2), 20)
np.savez(FOLDER / "pictures", x=np.ones((3, 3, 8, 8), np.float32))
record_operators()
record_structures()
