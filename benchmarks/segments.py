"""Segments beside fixed windows, xarray with flox, NumPy, PyTorch and JAX. Prints a Markdown table.

python benchmarks/segments.py [months] [dates] [rows] [short]
"""

import sys
from functools import partial

import numpy as np
from timing import race

from maxpool import max_pool, segment_argmax_pool, segment_max_pool

THREADS = 2
rng = np.random.default_rng(0)


def noise(*shape):
    return rng.random(shape, np.float32)


def report(case, ours, peers, rounds=5, same=True):
    """A row for each peer. With `same`, their results must equal ours."""
    (own, *times), (result, *results) = race(
        [partial(ours, threads=THREADS), *peers.values()], rounds
    )
    for name, time, theirs in zip(peers, times, results, strict=True):
        if same:
            np.testing.assert_array_equal(result, theirs, name)
        print(f"| {case} | {own:.1f} | {name} | {time:.1f} | {time / own:.2f}× |", flush=True)


def year():
    import xarray as xr

    days = xr.date_range("2023-01-01", periods=365)
    return xr.DataArray(noise(365, 721, 1440), {"time": days}, ("time", "y", "x"))


def months():
    heat, case = year(), "12 months of 365×721×1440"
    edges = np.cumsum([0, *heat.time.dt.days_in_month[heat.time.dt.day == 1].values])
    fixed = partial(max_pool, heat.data, 30, axes=0, threads=THREADS)
    peers = {"`max_pool`, windows of 30": fixed}
    report(case, partial(segment_max_pool, heat.data, edges), peers, 15, same=False)
    peers = {"xarray's `resample().max()`, with flox": heat.resample(time="MS").max}
    report(f"{case}, as a `DataArray`", partial(segment_max_pool, heat, "MS"), peers, 1)


def dates():
    import flox

    heat = year()

    def with_flox():
        month = heat.time.dt.month.values
        days, _ = flox.groupby_reduce(heat.data.transpose(1, 2, 0), month, func="nanargmax")
        return heat.time.values[days].transpose(2, 0, 1)

    def ours(threads):
        return segment_argmax_pool(heat, "MS", threads=threads).labels["time"]

    peers = {
        "xarray's `idxmax` on each month": lambda: heat.resample(time="MS").map(
            lambda month: month.idxmax("time")
        ),
        "flox's `nanargmax`": with_flox,
    }
    report("The same, dates", ours, peers, 1)


def rows():
    import jax
    import torch

    torch.set_num_threads(THREADS)
    x, count = noise(2_000_000, 64), 100_000
    # `reduceat` has no empty segments.
    inner = np.sort(rng.choice(len(x) - 1, count - 1, replace=False)) + 1
    edges = np.concatenate([[0], inner, [len(x)]])
    on_jax = jax.numpy.asarray(x), jax.numpy.asarray(np.arange(count).repeat(np.diff(edges)))
    jitted = jax.jit(partial(jax.ops.segment_max, num_segments=count, indices_are_sorted=True))
    tensor, offsets = torch.from_numpy(x), torch.from_numpy(edges)
    peers = {
        "`numpy.maximum.reduceat`": partial(np.maximum.reduceat, x, edges[:-1]),
        "`torch.segment_reduce`": partial(torch.segment_reduce, tensor, "max", offsets=offsets),
        "`jax.ops.segment_max`": lambda: jitted(*on_jax).block_until_ready(),
    }
    report("2,000,000×64 in 100,000 segments", partial(segment_max_pool, x, edges), peers, 3)


def short():
    edges = np.cumsum([0, *rng.integers(0, 51, 1_000_000)])
    few = np.linspace(0, edges[-1], 13).astype(int)
    for columns in (16, 3, 1):
        x = noise(edges[-1], columns)
        for pool in (segment_max_pool, segment_argmax_pool):
            peers = {"12 long segments": partial(pool, x, few, threads=THREADS)}
            case = f"A million segments of 0 to 50 rows ×{columns}, `{pool.__name__}`"
            report(case, partial(pool, x, edges), peers, same=False)


if __name__ == "__main__":
    print(
        "| float32 | maxpool, ms | Peer | ms | Peer ÷ maxpool |\n| --- | ---: | --- | ---: | ---: |"
    )
    for part in (months, dates, rows, short):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
