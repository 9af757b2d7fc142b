"""Time `local_peaks` on large arrays and on heat maps, and the ship recipe on a large file.

arrays     4096² arrays, beside a maximum filter and scikit-image
heat_maps  planes of 64×48, beside scikit-image and PyTorch
scene      a compressed 10980² GeoTIFF, beside only decoding it (this part needs Linux)
"""

import sys
from functools import partial

import numpy as np
from skimage.feature import peak_local_max

import maxpool
from maxpool import scenes

from ..inputs import large_scene, workspace
from ..options import add_file_options, add_threads, is_chosen, scaled, use_threads
from ..peers.files import read_geotiffs
from ..tables import Table, factor
from ..timing import maxpool_command, paired_seconds, race, run_command
from ..versions import compare_versions
from .detection import SHIPS

SIDE, DISTANCE, TOP = 4096, 5, 100
HEAT_MAPS, KEYPOINTS = (64, 17, 64, 48), 30


def speckle(rows):
    """Return radar speckle. Its strongest cells all differ."""
    return np.random.default_rng(0).exponential(size=(rows, SIDE)).astype(np.float32)


def terraces(rows):
    """Return smooth hills in 8 bits, so that nearly every cell is in a flat."""
    row, col = np.ogrid[:rows, :SIDE]
    hills = np.sin(row / 97 + np.sin(col / 211)) * np.sin(col / 131 + np.sin(row / 173))
    return (128 + 60 * hills + 50 * np.sin((row + col) / 1013)).astype(np.uint8)


def time_arrays(options):
    x = speckle(scaled(SIDE, options.scale))
    peaks, window = partial(maxpool.local_peaks, x, DISTANCE), 2 * DISTANCE + 1
    ours = {
        f"{window}×{window} maximum filter": partial(
            maxpool.max_pool, x, window, 1, padding="same"
        ),
        f"`top={TOP}`": partial(peaks, top=TOP),
        "every peak": peaks,
    }
    for more in ("background=15", "background=60", "smooth=3", "smooth=31", "wrap=1"):
        name, size = more.split("=")
        ours[f"`top={TOP}, {more}`"] = partial(peaks, top=TOP, **{name: int(size)})
    ours[f'`top={TOP}, flats="all"`'] = partial(peaks, top=TOP, flats="all")
    times, results = race(list(ours.values()), options.rounds)
    peer = partial(peak_local_max, x, DISTANCE, exclude_border=False, num_peaks=TOP)
    (peer_time,), (places,) = race([peer], 1)
    if not np.array_equal(places.T, results[1].coords):
        sys.exit("scikit-image lists other peaks")
    table = Table("Call", "ms", "Time ÷ filter")
    names = [*ours, f"scikit-image's `peak_local_max`, `num_peaks={TOP}`"]
    for name, taken in zip(names, [*times, peer_time], strict=True):
        table.row(name, f"{1000 * taken:.1f}", factor(taken / times[0], 1))

    table = Table("Cells", "`top`", '`"tops"`, ms', '`"first"`, ms', "Ratio")
    noise = np.random.default_rng(0).integers(0, 256, x.shape, np.uint8)
    for name, cells in {
        "Speckle": x,
        "8-bit noise": noise,
        "8-bit terraces": terraces(len(x)),
    }.items():
        for top in (TOP, None):
            search = partial(maxpool.local_peaks, cells, DISTANCE, top=top)
            (tops, first), _ = race([search, partial(search, flats="first")], options.rounds)
            table.row(name, top, f"{1000 * tops:.1f}", f"{1000 * first:.1f}", factor(tops / first))


def heat_maps():
    """Return two kinds of batch: noise, and a spot on each map over a little noise."""
    rng = np.random.default_rng(0)
    noise, (rows, cols) = (
        rng.random(HEAT_MAPS, np.float32),
        np.ogrid[: HEAT_MAPS[2], : HEAT_MAPS[3]],
    )
    row, col = (rng.uniform(0, size, (*HEAT_MAPS[:2], 1, 1)) for size in HEAT_MAPS[2:])
    spots = np.exp(-((rows - row) ** 2 + (cols - col) ** 2) / 8) + noise / 100
    return {"noise": noise, "spots": spots.astype(np.float32)}


def pytorch_keypoints(heat):
    """Do as CenterNet does: keep the cells that equal their window's maximum, and take the top."""
    import torch

    kept = heat * (torch.nn.functional.max_pool2d(heat, 3, 1, 1) == heat)
    return kept.flatten(2).topk(KEYPOINTS)


def time_heat_maps(options):
    import torch

    from ..pytorch import FORMATS, steady_the_heap

    steady_the_heap()
    torch.set_num_threads(options.threads)
    table = Table("Job", "maxpool, µs", "Compared with", "µs", "Speed-up")

    def compare(job, ours, peers):
        for _ in range(10):  # A repeated call is compiled after a few rounds.
            ours()
        mine, *others = np.median(paired_seconds([ours, *peers.values()], options.rounds), 1) * 1e6
        for name, theirs in zip(peers, others, strict=True):
            table.row(job, f"{mine:,.0f}", name, f"{theirs:,.0f}", factor(theirs / mine, 1))

    for kind, heat in heat_maps().items():
        plane = heat[0, 0]
        ours = partial(maxpool.local_peaks, plane, 1)
        peer = partial(peak_local_max, plane, 1, exclude_border=False)
        if not np.array_equal(peer().T, ours().coords):
            sys.exit("scikit-image lists other peaks")
        compare(f"Every peak of one plane of {kind}", ours, {"scikit-image": peer})

        every = partial(maxpool.local_peaks, heat, 1, axes=(2, 3))
        ours = partial(every, top=KEYPOINTS, per=(0, 1))
        tensors = {
            name: torch.from_numpy(heat).to(memory_format=how) for name, how in FORMATS.items()
        }
        peers = {f"PyTorch, {name}": partial(pytorch_keypoints, x) for name, x in tensors.items()}
        if not np.array_equal(pytorch_keypoints(tensors["NCHW"]).values.ravel(), ours().values):
            sys.exit("PyTorch lists other peaks")
        job = f"Top {KEYPOINTS} of each of 64×17 planes of {kind}"
        compare(job, ours, peers | {"listing every peak": every})


def time_scene(options):
    scene = large_scene(options.scale)
    flags = " ".join(f"--{name.replace('_', '-')} {size}" for name, size in SHIPS.items())
    command = maxpool_command(f"peaks {scene} out.csv --overwrite {flags}")
    if options.against:
        compare_versions([("the ship recipe", command)], options)
        return
    calls = [
        partial(scenes.peaks, scene, **SHIPS),
        partial(read_geotiffs, [scene], options.threads),
    ]
    (ours, decoding), _ = race(calls, min(options.rounds, 5))
    whole = run_command(command)
    table = Table("Ship recipe, s", "Decoding alone, s", "Ratio", "Whole command, s", "MB")
    table.row(ours, decoding, factor(ours / decoding), whole.seconds, whole.megabytes)


PARTS = {"arrays": time_arrays, "scene": time_scene, "heat_maps": time_heat_maps}


def add_arguments(parser):
    add_file_options(parser, rounds=9)
    add_threads(parser)


def run(options):
    use_threads(options.threads)
    with workspace(options):
        for name, part in PARTS.items():
            if is_chosen(name, options) and (name == "scene" or not options.against):
                part(options)
