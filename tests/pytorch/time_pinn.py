"""Times L-BFGS on the problem of examples/pinn, on one thread, as PyTorch's users write it."""

import itertools
import math
import time

import torch

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)
layers = [torch.nn.Linear(a, b) for a, b in itertools.pairwise([2, *[20] * 8, 1])]
for layer in layers:
    torch.nn.init.xavier_normal_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
net = torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.Tanh())][:-1])
even = 2 * torch.rand(10_000, 1) - 1
x = (even * (1 + even.abs()) / 2).requires_grad_()
t = torch.rand(10_000, 1, requires_grad=True)
lbfgs = torch.optim.LBFGS(net.parameters(), 1, 100, 1000, 0, 0, line_search_fn="strong_wolfe")


def loss():
    lbfgs.zero_grad()
    u = t * (1 - x**2) * net(torch.cat([3 * x, 2 * t - 1], 1)) - (1 - t) * torch.sin(math.pi * x)
    u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    total = (u_t + u * u_x - 0.01 / math.pi * u_xx).square().sum()
    total.backward(inputs=list(net.parameters()))
    return total


start = time.perf_counter()
lbfgs.step(loss)
print(f"{1000 * (time.perf_counter() - start) / lbfgs.state[layers[0].weight]['n_iter']:.1f} ms for each iteration")
