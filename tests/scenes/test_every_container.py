"""One array gives the same values, positions, dates and units from every container, in every job.

Each case draws an array, and saves it in all containers that can describe it. The format of the
output rotates from case to case, so that the cases together pair each container with each format.
"""

from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import xarray as xr
from labelled import (
    CF_WRITERS,
    DAY,
    EPOCH,
    Packing,
    as_numbers,
    assert_dataset_holds,
    assert_geotiff_holds,
    cf_variables,
    map_axes,
    north_up,
    read_geotiff,
    read_values,
    save_geotiff,
)

from maxpool import scenes

pytest.importorskip("zarr", minversion="3")
pytestmark = pytest.mark.usefixtures("small_tiles")

FORMATS = [".tif", ".nc", ".zarr", ".npy"]
USUAL_ORDER = ("time", "lat", "lon")


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


@pytest.fixture(params=range(8))
def case(request):
    return request.param


def draw_array(rng, case, columns=None):
    """Return an array and its packing. The first four cases are floats that `.npy` can hold."""
    shape = (rng.integers(2, 5), rng.integers(5, 8), columns or rng.integers(5, 9))
    if case < 4:
        packing = Packing(rng.choice(["float32", "float64"]), nodata=np.nan)
    else:
        dtype = rng.choice(["uint8", "int16", "uint16", "int32", "float32"])
        packing = Packing(dtype, rng.choice([1, 0.25, -0.5]), rng.choice([0.0, 200.0]), 250)
    # The values are distinct unless `columns` is given, so that no position depends on a tie.
    stored = 1 + rng.permutation(np.prod(shape)).reshape(shape) % 240
    values = stored * packing.scale + packing.offset
    values[rng.random(shape) < rng.choice([0.1, 0.5])] = np.nan
    values[:, :2, :2] = np.nan
    coords = map_axes(*shape[1:], runs_north=case % 3 != 0)
    coords["time"] = EPOCH + DAY * np.sort(rng.choice(100, shape[0], replace=False))
    array = xr.DataArray(values, coords, USUAL_ORDER, attrs={"units": ("K", "m s-1")[case % 2]})
    return array.transpose(*map(str, rng.permutation(USUAL_ORDER))), packing


class Trip(NamedTuple):
    """A saved copy of the array, and the format that a job on it is to write."""

    source: str
    array: xr.DataArray  # with its axes in the order of this copy
    suffix: str

    @property
    def is_labelled(self):
        return not self.source.endswith(".npy")

    def output(self, name):
        return f"{name}-of-{Path(self.source).stem}{self.suffix}"

    def check(self, path, expected, has_units=True, has_bounds=True, **options):
        """Check everything that both the source and the output can say."""
        expected = expected.transpose(..., *self.array.dims, missing_dims="ignore")
        is_dated, is_cf = "time" in expected.dims, self.source in CF_WRITERS
        with naming(path):
            if path.endswith(".npy") or not self.is_labelled:
                values = read_values(path)
                shape = values.shape if path.endswith(".tif") else expected.shape
                np.testing.assert_array_equal(values, expected.values.reshape(shape))
            elif path.endswith(".tif"):
                written = assert_geotiff_holds(path, north_up(expected) if is_cf else expected)
                assert not has_units or set(written.units) == {self.array.units}
                if is_dated and has_units:
                    dates = expected.time.dt.strftime("%Y-%m-%d").values
                    assert is_named_by(written.names, dates) or not is_cf
                    assert listed_dates(path) <= set(dates)
            else:
                written, bounds = assert_dataset_holds(path, expected, **options)
                assert not has_units or written.units == self.array.units
                if is_dated and is_cf and has_bounds:
                    starts = expected.time.values
                    np.testing.assert_array_equal(bounds, np.stack([starts, starts + DAY], 1))


def is_named_by(names, dates):
    return all(date in (name or "") for name, date in zip(names, dates, strict=True))


def listed_dates(path):
    peaks = scenes.peaks(path, band="all", top="all", quiet=True)
    return {str(time)[:10] for time in peaks["time"]}


@contextmanager
def naming(path):
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{path}: {error}") from error


def trips(array, packing, case, formats=FORMATS):
    """Save the array in each container that can describe it."""
    variables, usual = cf_variables(array, packing), array.transpose(*USUAL_ORDER)
    copies = {
        write(name, variables): array
        for name, write in CF_WRITERS.items()
        if not (name == "classic.nc" and packing.dtype.startswith("u"))
    }
    copies[save_geotiff("geotiff.tif", usual, packing)] = usual
    if np.isnan(packing.nodata):
        np.save("numpy.npy", packing.pack(usual))
        copies["numpy.npy"] = usual
    else:
        formats = [suffix for suffix in formats if suffix != ".npy"]
    return [
        Trip(source, copy, formats[(case + number) % len(formats)])
        for number, (source, copy) in enumerate(copies.items())
    ]


def pooled(array, rows, columns):
    """Return the maxima of blocks, each at the centre of its whole window."""
    maxima = array.coarsen(lat=rows, lon=columns, boundary="pad").max()
    for axis, size in (("lat", rows), ("lon", columns)):
        centres = array[axis].values
        maxima[axis] = centres[::size] + (centres[1] - centres[0]) * (size - 1) / 2
    return maxima


def positions(array, maxima):
    """Return the row and the column of each maximum, found by its value, or -1."""
    cells = array.transpose(*USUAL_ORDER).values
    places = {cells[index]: index[1:] for index in np.ndindex(cells.shape)}
    pairs = np.array([places.get(value, (-1, -1)) for value in maxima.values.flat])
    return xr.concat([maxima.copy(data=part.reshape(maxima.shape)) for part in pairs.T], "axis")


def test_pool(run, rng, case):
    array, packing = draw_array(rng, case)
    rows, columns = rng.integers(2, 4, 2)
    maxima = pooled(array, rows, columns)
    where = positions(array, maxima)
    for trip in trips(array, packing, case):
        output, coords = trip.output("pooled"), trip.output("coords")
        run("pool", trip.source, output, f"-k {rows}x{columns} --coords", coords)
        trip.check(output, maxima)
        expected = where.transpose("axis", *trip.array.dims)
        if trip.suffix != ".tif" and trip.array.dims.index("lon") < trip.array.dims.index("lat"):
            expected = expected[::-1]
        if trip.suffix == ".tif":
            expected = expected.transpose("time", "axis", "lat", "lon")
            expected = north_up(expected) if trip.source in CF_WRITERS else expected
            expected = expected.values.reshape(-1, *expected.shape[-2:])
        np.testing.assert_array_equal(np.nan_to_num(read_values(coords), nan=-1), expected, coords)


def test_peaks(run, rng, case):
    array, packing = draw_array(rng, case)
    usual = array.transpose(*USUAL_ORDER)
    is_peak = usual == usual.rolling(lat=3, lon=3, center=True, min_periods=1).max()
    steps, rows, columns = np.nonzero(is_peak.values)
    order = np.argsort(-usual.values[steps, rows, columns])
    steps, rows, columns = steps[order], rows[order], columns[order]
    expected = {"value": usual.values[steps, rows, columns], "row": rows, "col": columns}
    expected["band"] = steps + 1
    for trip in trips(array, packing, case):
        peaks = scenes.peaks(trip.source, band="all", top="all", min_distance=1, quiet=True)
        for name, values in expected.items():
            np.testing.assert_array_equal(peaks[name], values, f"{name} in {trip.source}")
        if trip.is_labelled:
            with naming(trip.source):
                np.testing.assert_allclose(peaks["lat"], array.lat.values[rows], atol=1e-9)
                np.testing.assert_allclose(peaks["lon"], array.lon.values[columns], atol=1e-9)
                np.testing.assert_array_equal(peaks["time"].astype("M8[ns]"), array.time[steps])


def test_composite(run, rng, case):
    array, packing = draw_array(rng, case)
    for trip in trips(array, packing, case):
        output, when = trip.output("maxima"), trip.output("when")
        is_monthly = trip.is_labelled and rng.random() < 0.4
        options = f"--when {when}" * trip.is_labelled + " --every month" * is_monthly
        run("composite", trip.source, "-o", output, options)
        maxima = array.resample(time="MS").max() if is_monthly else array.max("time")
        trip.check(output, maxima, has_bounds=False)
        if trip.is_labelled:
            steps = array.rename(time="step")
            wins = steps == maxima
            times = steps.step[wins.argmax("step")].drop_vars("step").where(wins.any("step"))
            times = as_numbers(times) if trip.suffix in (".tif", ".npy") else times
            times = times.where(times != -1) if trip.suffix == ".tif" else times
            trip.check(when, times, has_units=False, has_bounds=False)


def stretched_maxima(values, shape):
    """Return the maxima of windows that cover the whole extent evenly, as in an overview."""
    for axis, count in zip((1, 2), shape, strict=True):
        size = values.shape[axis]
        spans = [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        values = np.stack([np.fmax.reduce(values.take(span, axis), axis) for span in spans], axis)
    return values


@pytest.mark.parametrize("case", [1, 4, 5, 6])
def test_overviews(run, rng, case, monkeypatch):
    monkeypatch.setattr("maxpool.execute.tiling._TILE_BYTES", 20_000)
    array, packing = draw_array(rng, case, columns=rng.integers(257, 270))
    for trip in trips(array, packing, case, [".tif", ".zarr"]):
        output = trip.output("pyramid")
        if not trip.is_labelled:
            output = str(Path(output).with_suffix(".tif"))
        run("overviews", trip.source, output)
        if output.endswith(".zarr"):
            trip.check(output, array, group="0")
            trip.check(output, pooled(array, 2, 2), group="1")
        else:
            trip.check(output, array)
            level = read_geotiff(output, overview_level=0)
            expected = stretched_maxima(read_values(output), level.shape[1:])
            np.testing.assert_array_equal(level, expected, output)


@pytest.mark.parametrize("case", range(2, 8))
def test_unpool(run, rng, case):
    array, packing = draw_array(rng, case)
    rows, columns = rng.integers(2, 4, 2)
    expected = array.where(np.isin(array, pooled(array, rows, columns)))
    for trip in trips(array, packing, case):
        values, offsets, output = map(trip.output, ("values", "offsets", "unpooled"))
        window = f"-k {rows}x{columns}"
        run("pool", trip.source, values, window, "--offsets", offsets)
        is_recorded = trip.suffix == ".tif" or (trip.is_labelled and trip.suffix != ".npy")
        options = "" if is_recorded else f"{window} --like {trip.source}"
        run("unpool", values, offsets, output, options)
        if trip.suffix == ".tif" and trip.is_labelled:  # Its rows may run either way.
            written = read_geotiff(output)
            assert_geotiff_holds(output, expected.sel(lat=written.lat.values))
            assert set(written.units) == {array.units}
        else:
            trip.check(output, expected)
