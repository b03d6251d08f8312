"""Writes tests/reference/complex.jsonl: PyTorch's values and derivatives for complex ops and Fourier transforms."""

import json
import pathlib

import torch
import torchaudio

DTYPES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "c64",
    torch.complex128: "c128",
    torch.int64: "i64",
    torch.bool: "bool",
}
lines = []


def draw(shape, dtype):
    """Eighths, which print briefly. None is zero, so that no input is on a branch cut."""
    if dtype.is_complex:
        return torch.view_as_complex(draw((*shape, 2), dtype.to_real()))
    return ((2 * torch.randint(-6, 6, shape) + 1) / 8).to(dtype)


def z(*shape):
    return draw(shape, torch.complex128)


def r(*shape):
    return draw(shape, torch.float64)


def listed(x):
    x = x.detach().resolve_conj().resolve_neg()
    data = (torch.view_as_real(x) if x.is_complex() else x).flatten().tolist()
    rounded = [float(f"{entry:.12g}") if isinstance(entry, float) else entry for entry in data]
    return {"dtype": DTYPES[x.dtype], "shape": list(x.shape), "data": rounded}


def smooth(x):
    return x.is_floating_point() or x.is_complex()


def case(op, f, *inputs, arguments=None, **options):
    names = arguments or [f"x{i}" for i in range(len(inputs))]
    value = f(*inputs)
    tolerance = 2e-5 if any(x.dtype in (torch.float32, torch.complex64) for x in (value, *inputs)) else 1e-10
    fields = {"name": f"{op}/{len(lines)}", "expr": [op, *names, *([options] if options else [])]}
    fields |= {"inputs": [listed(x) for x in inputs], "value": listed(value), "rtol": tolerance, "atol": tolerance}
    varied = [x.clone().requires_grad_() for x in inputs if smooth(x)]
    if varied and smooth(value):
        rest = iter(varied)
        result = f(*(next(rest) if smooth(x) else x for x in inputs))
        cotangent = draw(value.shape, value.dtype).requires_grad_()
        tangents = [draw(x.shape, x.dtype) for x in varied]
        grads = torch.autograd.grad(result, varied, cotangent, create_graph=True)
        along = sum((g * t.conj()).sum().real for g, t in zip(grads, tangents, strict=True))
        # PyTorch refuses to differentiate a constant.
        along = along + 0 * cotangent.sum().real
        jvp, *hvp = torch.autograd.grad(along, [cotangent, *varied], materialize_grads=True)
        fields |= {"cotangent": listed(cotangent), "grads": [listed(g) for g in grads], "jvp": listed(jvp)}
        fields |= {"tangents": [listed(t) for t in tangents], "hvp": [listed(h) for h in hvp]}
    lines.append(json.dumps(fields, separators=(",", ":")))


def arithmetic():
    for name in "Neg Abs Square Reciprocal Sqrt Rsqrt Exp Log Log2 Log10 Sin Cos Tan Sinh Cosh Tanh Conj Angle".split():
        case(name, getattr(torch, name.lower()), z(2, 4))
    for name, f in ("Sign", torch.sgn), ("RealPart", torch.real), ("ImagPart", torch.imag):
        case(name, f, z(5))
    for name in "Add Sub Mul Div Pow".split():
        f = getattr(torch, name.lower())
        case(name, f, z(2, 1), z(3))
        case(name, f, z(2, 2), r(2))
        case(name, f, r(2).abs(), z(2, 2))
        case(name, f, z(3).to(torch.complex64), r(3).float())
        for number in 3, -2, 0.5:
            case(name, lambda x, f=f, number=number: f(x, number), z(3), arguments=["x0", number])
    case("Mul", torch.mul, z(3).to(torch.complex64), r(3))
    case("Equal", torch.eq, torch.tensor([1j, 1, 1 + 1j]), torch.tensor([1j, 1 + 1j, 1j]))
    case("Where", torch.where, torch.tensor([True, False]), z(3, 2), z(2))
    case("Angle", torch.angle, r(4))
    case("MakeComplex", torch.complex, r(2, 1), r(3))
    case("Polar", torch.polar, r(3).abs(), r(3))
    case("ViewAsReal", torch.view_as_real, z(3))
    case("ViewAsComplex", torch.view_as_complex, r(3, 2))
    case("Cast", lambda x: x.to(torch.complex128), r(3), dtype="c128")
    case("Cast", lambda x: x.to(torch.complex64), z(3), dtype="c64")


def arrays():
    for name, f in (
        ("Sum", torch.sum),
        ("Mean", torch.mean),
        ("Prod", torch.prod),
        ("Var", torch.var),
        ("Std", torch.std),
    ):
        case(name, f, z(2, 3))
        case(name, lambda x, f=f: f(x, 1, keepdim=True), z(2, 3), axes=[-1], keep_dims=True)
    for order in 1, 2, 3:
        case("Norm", lambda x, order=order: torch.linalg.vector_norm(x, order, 0), z(3, 2), axes=[0], ord=order)
    case("CumSum", lambda x: x.cumsum(1), z(2, 3), axis=-1)
    case("CumProd", lambda x: x.cumprod(0), z(5, 2), axis=0)
    for a, b in ((2, 3), (3, 2)), ((3,), (3,)), ((2, 2, 3), (3,)):
        case("MatMul", torch.matmul, z(*a), z(*b))
    case("Linear", torch.nn.functional.linear, z(2, 3), z(2, 3), z(2))
    case("Einsum", lambda a, b: torch.einsum("ij,jk->k", a, b), z(2, 3), z(3, 2), equation="ij,jk->k")
    case("Reshape", lambda x: x.reshape(3, 2), z(2, 3), shape=[3, -1])
    case("Permute", lambda x: x.permute(2, 0, 1), z(2, 1, 3), axes=[2, 0, 1])
    case("BroadcastTo", lambda x: x.expand(2, 3), z(3), shape=[2, 3])
    case("Slice", lambda x: x[:, 1::2], z(2, 4), axis=-1, start=1, step=2)
    case("Split", lambda x: x.split([1, 2])[1], z(3), sizes=[1, 2], output=1)
    case("Concat", lambda a, b: torch.cat((a, b), -1), z(2, 1), z(2, 2), axis=-1)
    case("Stack", lambda a, b: torch.stack((a, b), 1), z(2), z(2), axis=1)
    case("Flip", lambda x: x.flip(1), z(2, 3), axes=[-1])
    case("Roll", lambda x: x.roll(1, 1), z(2, 3), shift=1, axis=1)
    case("Pad", lambda x: torch.nn.functional.pad(x, (1, 2)), z(2), widths=[[1, 2]])
    case("Tril", torch.tril, z(2, 3))
    case("Diagonal", torch.diagonal, z(2, 3))
    case("Take", lambda x, i: x[:, i], z(2, 3), torch.tensor([2, 0, 2]), axis=1)
    case("ScatterAdd", lambda x, i, u: x.scatter_add(0, i, u), z(3), torch.tensor([1, 1]), z(2), axis=0)


def transforms():
    fft = torch.fft
    for name, make in ("Fft", z), ("Fft", r), ("Ifft", z), ("Rfft", r), ("Irfft", z):
        one, many = getattr(fft, name.lower()), getattr(fft, name.lower() + "n")
        for n in 2, 7, 12:
            case(name, one, make(2, n))
        for n, norm in (1, "backward"), (5, "ortho"), (8, "forward"):
            case(name, lambda x, f=one, n=n, norm=norm: f(x, n, 0, norm), make(6, 2), axes=[0], lengths=[n], norm=norm)
        case(name, lambda x, f=many: f(x, dim=(2, 0)), make(4, 1, 3), axes=[2, 0])
    case("Rfft", fft.rfft, r(67))
    case("Rfft", fft.rfft, r(2, 10).float())
    for name in "FftShift", "IfftShift":
        case(name, lambda x, f=getattr(fft, name.lower()): f(x), z(3, 2), axes=[0, 1])
    for n in 4, 5:
        case("FftFrequencies", lambda n=n: fft.fftfreq(n, 0.1), n=n, spacing=0.1)
        case("RfftFrequencies", lambda n=n: fft.rfftfreq(n, 0.1), n=n, spacing=0.1)


def spectrograms():
    for name in "Hann", "Hamming", "Blackman", "Bartlett":
        f = getattr(torch, name.lower() + "_window")
        for n, periodic in (1, True), (6, True), (7, False):
            case(
                name + "Window", lambda f=f, n=n, p=periodic: f(n, p, dtype=torch.float64), length=n, periodic=periodic
            )

    def stft(n, hop, **options):
        return lambda x, w: torch.stft(x, n, hop, len(w), w, return_complex=True, **options)

    def istft(n, hop, **options):
        return lambda x, w: torch.istft(x, n, hop, len(w), w, **options)

    case("Stft", stft(8, 2), r(2, 9), r(8), n_fft=8)
    case("Stft", stft(7, 3, center=False, normalized=True), r(14), r(4), n_fft=7, hop=3, center=False, normalized=True)
    case("Stft", stft(4, 3, pad_mode="constant"), z(7), r(4), n_fft=4, hop=3, zeros=True)
    case("Istft", istft(8, 2), z(2, 5, 3), r(8), n_fft=8)
    case("Istft", istft(7, 3, normalized=True, length=8), z(4, 4), r(5), n_fft=7, hop=3, normalized=True, length=8)
    case("Istft", istft(4, 3, center=False, return_complex=True), z(4, 2), r(4), n_fft=4, hop=3, center=False)
    for scale, norm in ("htk", None), ("slaney", "slaney"):
        filters = torchaudio.functional.melscale_fbanks(17, 100, 7000, 5, 16000, norm, scale).T
        options = {"mels": 5, "n_fft": 32, "lowest": 100, "highest": 7000, "scale": scale, "normalized": bool(norm)}
        case("MelFilterBank", lambda filters=filters: filters, **options)


torch.manual_seed(0)
for group in arithmetic, arrays, transforms, spectrograms:
    group()
(pathlib.Path(__file__).parent.parent / "reference" / "complex.jsonl").write_text("\n".join(lines) + "\n")
