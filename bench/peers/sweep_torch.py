"""Times in PyTorch each call that spool_ops has timed, and prints Spool's speed-ups, the least last.

Usage: sweep_torch.py SPOOL_OPS [REGEX]
"""

import collections
import math
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import torch

CLIFF = 0.7
DTYPES = {"bf16": torch.bfloat16, "f64": torch.float64}


def draw(word: str, form: str) -> torch.Tensor:
    """An input, as bench/ops/calls.inc describes it."""
    limit, _, sizes = word[1:].rpartition(":")
    shape = [int(size) for size in sizes.split("x") if size]
    x = torch.randint(int(limit), shape) if limit else torch.randn(shape)
    if word[0] == "u":
        x = x.uniform_(0.1, 0.9)
    elif word[0] == "s":
        x = x @ x.mT / (4 * shape[-1]) + 0.75 * torch.eye(shape[-1])
    elif word[0] == "c":
        x = torch.complex(x, torch.randn(shape))
    elif word[0] == "b":
        x = x > 0
    if form == "turned" and x.dim() > 1:
        axis = int(x.dim() > 2)
        return x.movedim(axis, -1).contiguous().movedim(-1, axis)
    return x.to(DTYPES.get(form, x.dtype)) if x.is_floating_point() else x


def rope(x: torch.Tensor) -> torch.Tensor:
    a, b = x.chunk(2, -1)
    angles = torch.arange(x.shape[-2])[:, None] * 10000 ** (-torch.arange(a.shape[-1]) / a.shape[-1])
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1)


def mel(mels: int, n_fft: int, rate: int) -> torch.Tensor:
    corners = 700 * (10 ** (torch.linspace(0, 2595 * math.log10(1 + rate / 1400), mels + 2) / 2595) - 1)[:, None]
    offsets, widths = corners - torch.linspace(0, rate / 2, n_fft // 2 + 1), corners.diff(dim=0)
    return torch.minimum(-offsets[:-2] / widths[:-1], offsets[2:] / widths[1:]).relu()


def quantize(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    groups = x.detach().float().unflatten(1, (-1, 64))
    scales = groups.abs().amax(-1, keepdim=True) / 127
    return (groups / scales).round().to(torch.int8).flatten(1), scales.squeeze(-1)


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return (codes.unflatten(1, (-1, 64)) * scales[..., None]).flatten(1)


def job_for(call: str, inputs: str, form: str) -> Callable[[], object]:
    names = dict(zip("xyz", (draw(word, form) for word in inputs.split())))
    f: Callable[[], torch.Tensor] = eval(
        f"lambda: {call}",
        names
        | {"torch": torch, "F": torch.nn.functional, "L": torch.linalg}
        | {"rope": rope, "mel": mel, "quantize": quantize, "dequantize": dequantize},
    )
    if form != "grad":
        return f
    x = names["x"].requires_grad_()
    # Of several results, Spool's call takes the values: the first, but for the second of Qr and Svd.
    part = int(call.startswith(("L.qr", "L.svd")))
    one: Callable[[], torch.Tensor] = (lambda: f()[part]) if isinstance(f(), tuple) else f
    cotangent = torch.randn(one().shape, dtype=one().dtype)
    return lambda: torch.autograd.grad(one(), x, cotangent)


def seconds(job: Callable[[], object]) -> float:
    first = min(timeit.repeat(job, number=1, repeat=2))
    calls = int(2e-4 / first) + 1
    return min(first, min(timeit.repeat(job, number=calls, repeat=2 if first > 0.05 else 7)) / calls)


def main() -> None:
    torch.set_num_threads(1)
    times: dict[tuple[str, str], tuple[float, float]] = {}
    # Rounds alternate, so that a slow spell of the machine does not fall on one side alone.
    for _ in range(3):
        for line in subprocess.check_output(sys.argv[1:], text=True).splitlines():
            call, inputs, form, peer, ours = line.split("\t")
            try:
                theirs = seconds(job_for(peer, inputs, form))
            except RuntimeError:
                # PyTorch has no factorisations in bf16, and lacks a few derivatives.
                if form not in ("bf16", "grad"):
                    raise
                continue
            key = form, f"{call} of {inputs}"
            before = times.get(key, (math.inf, math.inf))
            times[key] = min(before[0], float(ours)), min(before[1], theirs)
    rows = [(b / a, a, b, form, name) for (form, name), (a, b) in times.items()]
    by_form = collections.defaultdict(list)
    for ratio, a, b, form, name in sorted(rows, reverse=True):
        print(f"{ratio:6.2f}x  Spool {1e3 * a:7.3f} ms  PyTorch {1e3 * b:7.3f} ms  {form:6} {name}")
        by_form[form].append(ratio)
    for form, ratios in by_form.items():
        below = sum(ratio < CLIFF for ratio in ratios)
        print(
            f"{form:6} geometric mean {statistics.geometric_mean(ratios):.2f}x; {below} of {len(ratios)} below {CLIFF}x"
        )


if __name__ == "__main__":
    main()
