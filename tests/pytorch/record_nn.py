"""Records PyTorch's layers, optimizers, schedules and distributions in float64."""

import math
import pathlib

import peft
import scipy
import torch
from safetensors.torch import save_file
from torch import distributions, nn, optim
from torch.nn import functional

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
recorded = {}


def keep(case, name, tensor):
    recorded[f"{case}/{name}"] = torch.as_tensor(tensor).detach().clone().contiguous()


def flattened(result):
    return [result] if torch.is_tensor(result) else [leaf for part in result for leaf in flattened(part)]


def differentiate(case, outputs, sources):
    """Keeps the outputs, and the gradients of their sum with the weights cos(0), cos(1), ..."""
    loss = sum((y.flatten() * torch.arange(y.numel()).double().cos()).sum() for y in outputs)
    for i, y in enumerate(outputs):
        keep(case, f"y{i}", y)
    sources = {name: x for name, x in sources.items() if x.requires_grad}
    for name, gradient in zip(sources, torch.autograd.grad(loss, list(sources.values()), materialize_grads=True)):
        keep(case, f"gradient.{name}", gradient)


def real(*shape):
    return torch.randn(shape).requires_grad_()


def layer(case, module, inputs, call=lambda module, *x: module(*x), rename=lambda name: name):
    with torch.no_grad():
        for name, value in module.state_dict().items():
            if value.is_floating_point():
                value.uniform_(0.5 if "var" in name else -0.7, 0.7)
            keep(case, f"before.{rename(name)}", value)
    for i, x in enumerate(inputs):
        keep(case, f"x{i}", x)
    sources = {f"x{i}": x for i, x in enumerate(inputs)} | {rename(name): p for name, p in module.named_parameters()}
    differentiate(case, flattened(call(module, *inputs)), sources)
    for name, value in module.named_buffers():
        keep(case, f"after.{name}", value)


def record_layers():
    layer("linear", nn.Linear(3, 4), [real(2, 5, 3)])
    layer("embedding", nn.Embedding(6, 3, padding_idx=-2), [torch.tensor([[0, 4, 5], [5, 2, 4]])])
    layer("conv1d", nn.Conv1d(2, 3, 4, padding="same", dilation=1), [real(2, 2, 7)])
    layer("conv2d", nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2), [real(2, 4, 5, 6)])
    layer("conv3d", nn.Conv3d(1, 2, 2, bias=False), [real(1, 1, 3, 4, 2)])
    layer("conv_transpose1d", nn.ConvTranspose1d(2, 3, 3, 2, 1, 1), [real(2, 2, 4)])
    layer("conv_transpose2d", nn.ConvTranspose2d(4, 6, (2, 3), (1, 2), groups=2, dilation=(2, 1)), [real(1, 4, 3, 2)])
    layer("conv_transpose3d", nn.ConvTranspose3d(2, 1, 2, 2), [real(1, 2, 2, 1, 3)])
    layer("max_pool", nn.MaxPool2d(3, 2, 1), [real(1, 2, 5, 6)])
    layer("avg_pool", nn.AvgPool1d(3, 2, 1), [real(1, 2, 6)])
    layer("layer_norm", nn.LayerNorm((3, 4), eps=1e-3), [real(2, 3, 4)])
    layer("rms_norm", nn.RMSNorm(5), [real(2, 5)])
    layer("group_norm", nn.GroupNorm(2, 4), [real(2, 4, 3)])
    layer("batch_norm", nn.BatchNorm2d(3, momentum=0.3), [real(2, 3, 2, 4)])
    layer("batch_norm_evaluating", nn.BatchNorm1d(3).eval(), [real(4, 3)])
    plain = nn.BatchNorm1d(3, momentum=None, affine=False)
    layer("batch_norm_cumulative", plain, [real(4, 3), real(5, 3)], lambda m, a, b: (m(a), m(b)))
    layer("lstm", nn.LSTM(3, 4), [real(5, 2, 3)])
    deep = nn.LSTM(3, 2, num_layers=2, batch_first=True, bidirectional=True)
    layer("lstm_deep", deep, [real(3, 5, 3), real(4, 3, 2), real(4, 3, 2)], lambda m, x, h, c: m(x, (h, c)))
    layer("gru", nn.GRU(3, 4, bias=False), [real(5, 2, 3)])
    layer("gru_deep", nn.GRU(3, 2, num_layers=2, bidirectional=True), [real(4, 3, 3), real(4, 3, 2)])

    causal = torch.ones(4, 4, dtype=torch.bool).triu(1)
    attention = nn.MultiheadAttention(6, 2, batch_first=True)
    layer("self_attention", attention, [real(2, 4, 6)], lambda m, x: m(x, x, x, attn_mask=causal)[0])
    inputs = [real(2, 3, 6), real(2, 4, 6), real(2, 4, 6), torch.rand(3, 4) < 0.8]
    layer("cross_attention", attention, inputs, lambda m, q, k, v, seen: m(q, k, v, attn_mask=~seen)[0])
    layer("transformer_block", nn.TransformerEncoderLayer(6, 3, 8, 0, batch_first=True), [real(2, 4, 6)])
    decoder = nn.TransformerEncoderLayer(6, 2, 5, 0, "gelu", batch_first=True, norm_first=True, bias=False)
    layer("transformer_block_norm_first", decoder, [real(2, 4, 6)], lambda m, x: m(x, causal))
    adapted = peft.inject_adapter_in_model(
        peft.LoraConfig(r=2, lora_alpha=3, target_modules=["0"]), nn.Sequential(nn.Linear(3, 4))
    )
    layer("lora", adapted[0], [real(5, 3)], rename=lambda name: name.replace(".default", ""))


def record_initialisation():
    layers = {
        "linear": nn.Linear(50, 2000),
        "embedding": nn.Embedding(100, 50),
        "conv": nn.Conv2d(8, 2000, 3, groups=2),
        "conv_transpose": nn.ConvTranspose2d(8, 2000, 3, groups=2),
        "batch_norm": nn.BatchNorm1d(3),
        "lstm": nn.LSTM(20, 500),
        "gru": nn.GRU(20, 700),
        "block": nn.TransformerEncoderLayer(2000, 4, 2500),
    }
    for case, module in layers.items():
        for name, value in module.state_dict().items():
            value = value.double()
            keep("initial", f"{case}.{name}", torch.stack([value.square().mean().sqrt(), value.abs().max()]))


def objective(a, b, step):
    return ((a * b).sum(1) - math.cos(step)).square().sum() + (a.sin() * a).sum() + (b**4).sum()


def start():
    return torch.linspace(-1, 1.5, 6).reshape(3, 2).requires_grad_(), torch.tensor([0.5, -0.8], requires_grad=True)


def optimizer(case, make, schedule=None, before_step=lambda a, b, step: None, calls=1):
    a, b = start()
    rule = make(a, b)
    scheduler = schedule(rule) if schedule else None
    path = []
    for step in range(20):
        rule.zero_grad()
        for call in range(calls):
            (objective(a, b, step * calls + call) / calls).backward()
        before_step(a, b, step)
        rule.step()
        if scheduler:
            scheduler.step()
        path.append(torch.cat([a.flatten(), b]).detach())
    keep("optimizer", case, torch.stack(path))


def record_optimizers():
    schedules = optim.lr_scheduler

    def sgd(a, b):
        return optim.SGD([a, b], 0.05, 0.5)

    def groups(a, b):
        return [{"params": [a]}, {"params": [b], "lr": 0.015, "weight_decay": 0.5}]

    def freeze_for_a_while(a, b, step):
        if 3 <= step < 9:
            b.grad = None

    def warm_then_cosine(rule):
        parts = [schedules.LinearLR(rule, 1 / 5, total_iters=4), schedules.CosineAnnealingLR(rule, 15, 0.005)]
        return schedules.SequentialLR(rule, parts, [5])

    optimizer("sgd", lambda a, b: optim.SGD([a, b], 0.05))
    optimizer("sgd_nesterov", lambda a, b: optim.SGD([a, b], 0.02, 0.9, weight_decay=0.1, nesterov=True))
    optimizer("sgd_groups", lambda a, b: optim.SGD(groups(a, b), 0.05, 0.5))
    optimizer("adam", lambda a, b: optim.Adam([a, b], 0.05, (0.8, 0.9), 1e-3, 0.1))
    optimizer("adamw", lambda a, b: optim.AdamW([a, b], 0.05))
    optimizer("adamw_groups", lambda a, b: optim.AdamW(groups(a, b), 0.05, weight_decay=0))
    optimizer("adam_frozen", lambda a, b: optim.Adam([a, b], 0.05), before_step=freeze_for_a_while)
    optimizer("adam_accumulated", lambda a, b: optim.Adam([a, b], 0.05), calls=3)
    optimizer("rmsprop", lambda a, b: optim.RMSprop([a, b]))
    optimizer("rmsprop_centered", lambda a, b: optim.RMSprop([a, b], 0.01, 0.9, 1e-4, 0.1, 0.5, True))
    optimizer("clip_norm", sgd, before_step=lambda a, b, _: nn.utils.clip_grad_norm_([a, b], 1.5))
    optimizer("clip_value", sgd, before_step=lambda a, b, _: nn.utils.clip_grad_value_([a, b], 0.7))
    optimizer("linear_decay", sgd, lambda rule: schedules.LinearLR(rule, 1, 0.2, 12))
    optimizer("step_decay", sgd, lambda rule: schedules.StepLR(rule, 6, 0.5))
    optimizer("warm_up_cosine", sgd, warm_then_cosine)

    for case, options in {"lbfgs": {"history_size": 4}, "lbfgs_long_steps": {"lr": 30}}.items():
        x = torch.linspace(-1.2, 1, 8).requires_grad_()
        rule = optim.LBFGS([x], max_iter=1, max_eval=26, line_search_fn="strong_wolfe", **options)

        def rosenbrock(x=x, rule=rule):
            rule.zero_grad()
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            return loss

        keep("optimizer", case, torch.stack([(rule.step(rosenbrock), x.detach().clone())[1] for _ in range(20)]))

    for case, function in {"mean": None, "exponential": optim.swa_utils.get_ema_multi_avg_fn(0.8)}.items():
        model = nn.Linear(1, 3, bias=False)
        average = optim.swa_utils.AveragedModel(model, multi_avg_fn=function)
        for step in range(20):
            model.weight.data = (torch.arange(3.0) + step).cos().reshape(3, 1)
            average.update_parameters(model)
        keep("averaged", case, average.module.weight)


def distribution(case, make, parameters, value, entropy=None):
    for i, x in enumerate([*parameters, value]):
        keep(case, f"x{i}", x)
    made = make(*parameters)
    outputs = [made.log_prob(value), made.entropy()] if entropy is None else [made.log_prob(value)]
    differentiate(case, outputs, {f"x{i}": x for i, x in enumerate([*parameters, value])})
    if entropy is not None:
        keep(case, "entropy", entropy)


def record_distributions():
    mean, stddev = real(2, 3), torch.tensor([0.1, 1, 6], requires_grad=True)
    distribution("normal", distributions.Normal, [mean, stddev], real(4, 2, 3))

    def squashed(m, s):
        return distributions.TransformedDistribution(distributions.Normal(m, s), distributions.TanhTransform())

    def entropy(m, s):
        def weighted_log_slope(z):
            x = torch.tensor(m + s * z)
            return scipy.stats.norm.pdf(z) * 2 * (math.log(2) - x - functional.softplus(-2 * x, threshold=99)).item()

        return scipy.stats.norm(m, s).entropy() + scipy.integrate.quad(weighted_log_slope, -10, 10, epsabs=1e-13)[0]

    entropies = [[entropy(m, s) for m, s in zip(row, stddev.tolist())] for row in mean.tolist()]
    distribution("tanh_normal", squashed, [mean, stddev], torch.randn(2, 3).tanh().requires_grad_(), entropies)

    def masked(logits, mask):
        return distributions.Categorical(logits=logits.masked_fill(~mask, -math.inf))

    mask = torch.tensor([[True, False, True, True], [True, True, True, False]])
    distribution("categorical", masked, [real(2, 4), mask], torch.tensor([[0, 2], [3, 1], [2, 0]]))
    logits = torch.tensor([-15, -0.5, 0, 2, 15], requires_grad=True)
    distribution("bernoulli", lambda x: distributions.Bernoulli(logits=x), [logits], torch.tensor([1.0, 0, 1, 1, 0]))


record_layers()
record_initialisation()
record_optimizers()
record_distributions()
save_file(recorded, pathlib.Path(__file__).parent / "nn.safetensors")
