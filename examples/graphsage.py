"""Train a small GraphSAGE model twice: with PyTorch's `scatter_reduce`, and with maxpool.

    pip install ".[torch]"
    python examples/graphsage.py [NODES]

The graph is random, and most of its edges join nodes of the same class. The script checks that
both models have the same loss at every step, and prints the median time of a whole step.
"""

import sys
from statistics import median
from time import perf_counter

import torch
from torch import nn

import maxpool.torch

NODES = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
NEIGHBOURS, FEATURES, CLASSES, STEPS = 20, 64, 4, 10


def with_pytorch(messages, targets):
    index = targets[:, None].expand_as(messages)
    maxima = messages.new_zeros(NODES, FEATURES)
    return maxima.scatter_reduce_(0, index, messages, "amax", include_self=False)


def with_maxpool(messages, targets):
    return maxpool.torch.scatter_max(messages, targets, dim=0, dim_size=NODES)[0]


class Layer(nn.Module):
    """Joins each node's features with the largest of its neighbours' messages."""

    def __init__(self, aggregate, outputs):
        super().__init__()
        self.aggregate = aggregate
        self.message, self.update = nn.Linear(FEATURES, FEATURES), nn.Linear(2 * FEATURES, outputs)

    def forward(self, x, sources, targets):
        messages = self.message(x).relu().index_select(0, sources)
        return self.update(torch.cat([x, self.aggregate(messages, targets)], 1))


def make_graph():
    """Return the nodes' features and classes, and each edge's source and target."""
    torch.manual_seed(0)
    classes = torch.arange(NODES) % CLASSES
    x = torch.randn(NODES, FEATURES) + 0.3 * torch.randn(CLASSES, FEATURES)[classes]
    sources, targets = torch.randint(NODES, (2, NODES * NEIGHBOURS))
    alike = (targets - classes[targets] + classes[sources]) % NODES
    targets = torch.where(torch.rand(len(sources)) < 0.8, alike, targets)
    # A repeated edge would tie with itself, and `scatter_reduce` shares a tie's gradient.
    edges = (sources * NODES + targets).unique()
    return x, classes, (edges // NODES, edges % NODES)


def train(aggregate, x, classes, edges):
    """Return the loss at each step, and a step's median time in milliseconds."""
    torch.manual_seed(1)
    first, second = Layer(aggregate, FEATURES), Layer(aggregate, CLASSES)
    optimiser = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
    losses, times = [], []
    for _ in range(STEPS):
        start = perf_counter()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(second(first(x, *edges).relu(), *edges), classes)
        loss.backward()
        optimiser.step()
        times.append(perf_counter() - start)
        losses.append(loss.item())
    return losses, 1000 * median(times)


graph = make_graph()
(theirs, their_time), (ours, our_time) = train(with_pytorch, *graph), train(with_maxpool, *graph)
print("step  scatter_reduce   maxpool")
for step, (their_loss, our_loss) in enumerate(zip(theirs, ours, strict=True), 1):
    print(f"{step:4}  {their_loss:14.6f}  {our_loss:8.6f}")
torch.testing.assert_close(torch.tensor(ours), torch.tensor(theirs))
print("The losses are equal.")
print(f"A step takes {their_time:.0f} ms with scatter_reduce and {our_time:.0f} ms with maxpool.")
