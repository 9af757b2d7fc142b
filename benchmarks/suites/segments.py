"""Time segments beside fixed windows, xarray with flox, NumPy, PyTorch and JAX."""

from functools import partial

import numpy as np

from maxpool import max_pool, segment_argmax_pool, segment_max_pool

from ..arrays import uniform_noise
from ..options import add_scale, scaled
from ..tables import Table, factor
from ..timing import race

THREADS = 2


def report(table, case, ours, peers, rounds=5, same=True):
    """Add a row for each peer. With `same`, check that their results equal ours."""
    calls = [partial(ours, threads=THREADS), *peers.values()]
    (our_time, *times), (result, *results) = race(calls, rounds)
    for name, time, theirs in zip(peers, times, results, strict=True):
        if same:
            np.testing.assert_array_equal(result, theirs, name)
        table.row(
            case, f"{1000 * our_time:.1f}", name, f"{1000 * time:.1f}", factor(time / our_time)
        )


def year(scale):
    import xarray as xr

    days = xr.date_range("2023-01-01", periods=365)
    return xr.DataArray(
        uniform_noise(365, scaled(721, scale), 1440), {"time": days}, ("time", "y", "x")
    )


def months(table, scale):
    heat = year(scale)
    case = f"12 months of {'×'.join(map(str, heat.shape))}"
    edges = np.cumsum([0, *heat.time.dt.days_in_month[heat.time.dt.day == 1].values])
    fixed = partial(max_pool, heat.data, 30, axes=0, threads=THREADS)
    peers = {"`max_pool`, windows of 30": fixed}
    report(table, case, partial(segment_max_pool, heat.data, edges), peers, 15, same=False)
    peers = {"xarray's `resample().max()`, with flox": heat.resample(time="MS").max}
    report(table, f"{case}, as a `DataArray`", partial(segment_max_pool, heat, "MS"), peers, 1)


def dates(table, scale):
    import flox

    heat = year(scale)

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
    report(table, "The same, with the date of each maximum", ours, peers, 1)


def rows(table, scale):
    import jax
    import torch

    torch.set_num_threads(THREADS)
    x, count = uniform_noise(scaled(2_000_000, scale), 64), scaled(100_000, scale)
    rng = np.random.default_rng(0)
    # The edges all differ, because `reduceat` cannot take an empty segment.
    inner = np.sort(rng.choice(len(x) - 1, count - 1, replace=False)) + 1
    edges = np.concatenate([[0], inner, [len(x)]])
    on_jax = jax.numpy.asarray(x), jax.numpy.asarray(np.arange(count).repeat(np.diff(edges)))
    jitted = jax.jit(partial(jax.ops.segment_max, num_segments=count, indices_are_sorted=True))
    tensor, offsets = torch.from_numpy(x), torch.from_numpy(edges)
    index = torch.arange(count).repeat_interleave(offsets.diff())[:, None].expand_as(tensor)
    peers = {
        "`scatter_reduce`": lambda: tensor.new_empty(count, 64).scatter_reduce_(
            0, index, tensor, "amax", include_self=False
        ),
        "`numpy.maximum.reduceat`": partial(np.maximum.reduceat, x, edges[:-1]),
        "`torch.segment_reduce`": partial(torch.segment_reduce, tensor, "max", offsets=offsets),
        "`jax.ops.segment_max`": lambda: jitted(*on_jax).block_until_ready(),
    }
    case = f"{len(x):,}×64 in {count:,} segments"
    report(table, case, partial(segment_max_pool, x, edges), peers, 3)


def short(table, scale):
    count = scaled(1_000_000, scale)
    edges = np.cumsum([0, *np.random.default_rng(0).integers(0, 51, count)])
    few = np.linspace(0, edges[-1], 13).astype(int)
    for columns in (16, 3, 1):
        x = uniform_noise(edges[-1], columns)
        for pool in (segment_max_pool, segment_argmax_pool):
            peers = {"12 long segments": partial(pool, x, few, threads=THREADS)}
            case = f"{count:,} segments of 0 to 50 rows, width {columns}, `{pool.__name__}`"
            report(table, case, partial(pool, x, edges), peers, same=False)


PARTS = {"months": months, "dates": dates, "rows": rows, "short": short}


def add_arguments(parser):
    parser.add_argument("part", nargs="?", choices=PARTS, help="run only this part")
    add_scale(parser)


def run(options):
    table = Table("float32", "maxpool, ms", "Compared with", "ms", "Speed-up")
    for name in [options.part] if options.part else PARTS:
        PARTS[name](table, options.scale)
