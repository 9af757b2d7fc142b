"""Time pooling by group beside PyTorch, torch_scatter, JAX, numpy_groupies and SciPy.

torch_scatter has no wheel on PyPI. conda-forge has it as `pytorch_scatter`; without it, its rows
are left out. JAX uses every core, so give `--threads` the number of cores.
"""

from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import numpy_groupies
import scipy.ndimage
import torch

import maxpool
import maxpool.torch

from ..arrays import noise, uniform_noise
from ..options import add_only, add_scale, add_threads, is_chosen, scaled, use_threads
from ..tables import Table, factor
from ..timing import least_seconds, median_seconds

SLOW_SECONDS = 0.15  # A slower peer is called only twice, and its better time counts.

if HAS_TORCH_SCATTER := find_spec("torch_scatter") is not None:
    import torch_scatter


def random_groups(rows, size, is_sorted=False):
    groups = np.random.default_rng(1).integers(0, size, rows)
    return np.sort(groups) if is_sorted else groups


def on_jax(function, *arrays):
    jitted, given = jax.jit(function), [jax.numpy.asarray(array) for array in arrays]
    return lambda: jax.block_until_ready(jitted(*given))


def scatter_reduce(src, index, size):
    index = index.view(-1, *[1] * (src.ndim - 1)).expand_as(src)
    result = src.new_empty(size, *src.shape[1:])
    return result.scatter_reduce_(0, index, src, "amax", include_self=False)


def values(x, groups, size):
    src, index = torch.from_numpy(x), torch.from_numpy(groups)
    peers = {
        "`scatter_reduce`": partial(scatter_reduce, src, index, size),
        "JAX": on_jax(partial(jax.ops.segment_max, num_segments=size), x, groups),
        "numpy_groupies": partial(groupies, groups, x, "max", size),
    }
    if HAS_TORCH_SCATTER:
        peers["torch_scatter"] = lambda: torch_scatter.scatter_max(src, index, 0, None, size)[0]
    return partial(maxpool.group_max_pool, x, groups, size), peers


def groupies(groups, x, function, size):
    return numpy_groupies.aggregate_nb(groups, x, function, size, axis=0 if x.ndim > 1 else None)


def positions(x, groups, size):
    src, index = torch.from_numpy(x), torch.from_numpy(groups)
    peers = {"numpy_groupies": partial(groupies, groups, x, "argmax", size)}
    if HAS_TORCH_SCATTER:
        peers["torch_scatter"] = lambda: torch_scatter.scatter_max(src, index, 0, None, size)[1]
    return lambda: maxpool.group_argmax_pool(x, groups, size).indices, peers


def training(x, groups, size):
    src, index = torch.from_numpy(x).requires_grad_(), torch.from_numpy(groups)
    grad = noise(size, *x.shape[1:])

    def step(pool):
        return lambda: torch.autograd.grad(pool(), src, torch.from_numpy(grad))[0]

    def with_jax(x, groups, grad):
        pool = partial(jax.ops.segment_max, segment_ids=groups, num_segments=size)
        return jax.vjp(pool, x)[1](grad)[0]

    peers = {
        "`scatter_reduce`": step(partial(scatter_reduce, src, index, size)),
        "JAX": on_jax(with_jax, x, groups, grad),
    }
    if HAS_TORCH_SCATTER:
        peers["torch_scatter"] = step(
            lambda: torch_scatter.scatter_max(src, index, 0, None, size)[0]
        )
    return step(lambda: maxpool.torch.scatter_max(src, index, 0, None, size)[0]), peers


def rows(task, count, columns, size, scale, is_sorted=False):
    count, size = scaled(count, scale), scaled(size, scale)
    return task(noise(count, *columns), random_groups(count, size, is_sorted), size)


def labelled_image(scale):
    """Each pixel has the label of the nearest of 4,000 random points, as touching cells do."""
    shape, size = (scaled(2048, scale), 2048), scaled(4000, scale)
    seeds = np.zeros(shape, np.int32)
    seeds.flat[np.random.default_rng(0).choice(seeds.size, size, replace=False)] = range(
        1, size + 1
    )
    nearest = scipy.ndimage.distance_transform_edt(seeds == 0, None, False, True)
    image, labels = uniform_noise(*shape, dtype="uint16", high=65535), seeds[tuple(nearest)] - 1
    peers = {
        "numpy_groupies": partial(groupies, labels.ravel(), image.ravel(), "argmax", size),
        "SciPy": partial(scipy.ndimage.maximum_position, image, labels, np.arange(size)),
    }
    return lambda: maxpool.group_argmax_pool(image, labels, size).indices, peers


def classes(scale):
    x = noise(19, scaled(1024, scale), 2048)
    scores = torch.from_numpy(x)
    peers = {
        "`torch.argmax`": partial(torch.argmax, scores, 0),
        "JAX": on_jax(partial(jax.numpy.argmax, axis=0), x),
    }
    return partial(maxpool.torch.argmax, scores, 0), peers


GRAPH = 1_000_000, [64], 50_000
CASES = {
    "1,000,000×64 into 50,000 unsorted groups": partial(rows, values, *GRAPH),
    "1,000,000×64, with positions": partial(rows, positions, *GRAPH),
    "1,000,000×64, forward and backward": partial(rows, training, *GRAPH),
    "131,072×256 into 128 sorted groups, forward and backward": partial(
        rows, training, 131_072, [256], 128, is_sorted=True
    ),
    "2048² uint16 with 4,000 labels, with positions": labelled_image,
    "`argmax` over 19 classes of 1024×2048": classes,
    "4,000,000×3 into 200,000 unsorted groups": partial(rows, values, 4_000_000, [3], 200_000),
    "10,000,000 into 1,000 unsorted groups": partial(rows, values, 10_000_000, [], 1000),
    "10,000,000 into 1,000,000, with positions": partial(
        rows, positions, 10_000_000, [], 1_000_000
    ),
}


def add_arguments(parser):
    add_only(parser)
    add_threads(parser)
    add_scale(parser)


def run(options):
    use_threads(options.threads)
    torch.set_num_threads(options.threads)
    table = Table("Case", "maxpool, ms", "Peer", "ms", "Speed-up")
    for case, build in CASES.items():
        if not is_chosen(case, options):
            continue
        ours, peers = build(scale=options.scale)
        our_time = median_seconds(ours, budget=0.5)
        for name, theirs in peers.items():
            time = least_seconds(theirs)
            time = time if time > SLOW_SECONDS else median_seconds(theirs)
            table.row(
                case, f"{1000 * our_time:.1f}", name, f"{1000 * time:.1f}", factor(time / our_time)
            )
