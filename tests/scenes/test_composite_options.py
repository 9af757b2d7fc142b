"""Composites with options drawn in combination equal what xarray computes."""

import json
from typing import NamedTuple

import numpy as np
import pytest
import tifffile
import xarray as xr
from labelled import (
    CF_WRITERS,
    DAY,
    EPOCH,
    Packing,
    as_numbers,
    assert_geotiff_holds,
    cf_variables,
    map_axes,
    north_up,
    read_dataset,
    save_geotiff,
)

pytest.importorskip("zarr", minversion="3")
pytestmark = pytest.mark.usefixtures("small_tiles")

PACKINGS = [Packing(), Packing("int16", 0.5, 8.0, -99), Packing("uint8", nodata=0)]
ROWS, COLUMNS = 6, 7


class Inputs(NamedTuple):
    """A kind of input, and what `composite` reduces it over."""

    count: int
    sizes: dict[str, int]  # of the axes besides the map's
    default: str | None  # what no `--over` means, or None where it is refused
    choices: tuple[str, ...] = ()  # other values of `--over`
    times_differ: bool = False
    is_geotiff: bool = False  # with the date in the file's name


KINDS = {
    "one series": Inputs(1, {"time": 5}, "time"),
    "one series of bands": Inputs(1, {"time": 4, "band": 3}, "time", ("band", "time,band")),
    "one with bands": Inputs(1, {"band": 3}, "band"),
    "one step of bands": Inputs(1, {"time": 1, "band": 3}, "band"),
    "one ensemble": Inputs(1, {"member": 2, "band": 3}, None, ("member", "member,band")),
    "several periods": Inputs(3, {"time": 2}, "time", times_differ=True),
    "several periods of bands": Inputs(
        3, {"time": 2, "band": 3}, "time", ("time,band",), times_differ=True
    ),
    "several with the same times": Inputs(3, {"time": 3}, "input", ("time", "input,time")),
    "several without times": Inputs(3, {"band": 3}, "input", ("input,band",)),
    "several scenes": Inputs(
        4, {"time": 1, "band": 3}, "input", ("time",), times_differ=True, is_geotiff=True
    ),
}


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


def draw_arrays(rng, kind, places):
    """Return shuffled inputs with ties and missing cells. `places` labels the other axes."""
    sizes = kind.sizes | dict(xr.Dataset(coords=places).sizes)
    steps = sizes.get("time", 0)
    days = np.sort(rng.choice(120, steps * kind.count, replace=False)).reshape(kind.count, steps)
    order = list(sizes)
    if not kind.is_geotiff and rng.random() < 0.4:
        order = [str(name) for name in rng.permutation(order)]
    arrays = []
    for number in rng.permutation(kind.count):
        values = rng.integers(1, 9, tuple(sizes.values())).astype(float)
        values[rng.random(values.shape) < 0.35] = np.nan
        coords = {name: 1.0 + np.arange(size) for name, size in kind.sizes.items()} | places
        if steps:
            coords["time"] = EPOCH + DAY * days[number if kind.times_differ else 0]
        arrays.append(xr.DataArray(values, coords, tuple(sizes), attrs={"units": "K"}))
    return [array.transpose(*order) for array in arrays]


def save_inputs(rng, kind, arrays):
    packing, names = PACKINGS[rng.integers(len(PACKINGS))], []
    for letter, array in zip("dcba", arrays, strict=False):
        if kind.is_geotiff:
            name = f"{letter}_{array.time.dt.strftime('%Y-%m-%d').item()}.tif"
            names.append(save_geotiff(name, array.isel(time=0, drop=True), packing))
        else:
            container = rng.choice(["netcdf4.nc", "netcdf4.nc", "format3.zarr"])
            write = CF_WRITERS[container]
            names.append(write(f"{letter}-{container}", cf_variables(array, packing)))
    return names


def draw_reduction(rng, kind):
    """Return options that choose the layers and the rule, and the axes that they reduce."""
    choices = [*kind.choices, *([None, None, kind.default] if kind.default else [])]
    options = {"over": choices[rng.integers(len(choices))], "min": rng.random() < 0.3}
    reduced = set((options["over"] or kind.default).split(","))
    if "time" in kind.sizes and rng.random() < 0.4:
        options["every"] = "month" if rng.random() < 0.8 else "year"
        reduced = {"time", *(options["over"] or "time").split(",")}
    if kind.is_geotiff:
        reduced.add("time")
    if set(kind.sizes) - reduced == {"band"}:
        if rng.random() < 0.5:
            options["band"] = [int(band) for band in 1 + rng.permutation(3)[:2]]
        if rng.random() < 0.5:
            options["by"] = [int(band) for band in 1 + rng.permutation(3)[: rng.integers(1, 3)]]
    return options, reduced - {"input"}


def draw_mask(rng, kinds, like):
    """Save a mask of one of these kinds. Return its name, and the cells that it hides."""
    hidden = like.copy(data=rng.random(like.shape) < 0.25)
    name = str(rng.choice(kinds))
    if name == "mask.tif":
        save_geotiff(name, north_up(hidden.transpose("lat", "lon")), Packing("uint8"))
    elif name == "mask.npy":  # It has no coordinates, so it lies on the cells as they are stored.
        np.save(name, hidden.values)
    else:
        ring = [[10.6, 48.7], [11.1, 48.7], [11.1, 49.7], [10.6, 49.7], [10.6, 48.7]]
        with open(name, "w") as file:
            json.dump({"type": "Polygon", "coordinates": [ring]}, file)
        hidden = (abs(like.lat - 49.2) < 0.5) & (abs(like.lon - 10.85) < 0.25)
    return name, hidden


def as_layers(arrays, reduced, by_time):
    """Join the inputs along `layer`, in the order in which `--which` counts them."""
    layers = []
    for array in arrays:
        axes = [name for name in array.dims if name in reduced]
        for index in np.ndindex(*(array.sizes[name] for name in axes)):
            layer = array.isel(dict(zip(axes, index, strict=True)))
            layers.append(layer.drop_vars(set(axes) - {"time"}))
    if by_time:
        layers.sort(key=lambda layer: layer.time.values)
    coords = ["time"] if "time" in reduced else "minimal"
    layers = xr.concat(layers, "layer", coords=coords, compat="override", join="exact")
    return layers.assign_coords(layer=np.arange(layers.sizes["layer"]))


def reduce_layers(layers, options):
    """Return the values, the winning layers and, if the layers have times, their times."""
    times = layers.coords.get("time")
    if times is not None and "time" not in layers.dims:
        layers, times = layers.drop_vars("time"), times.drop_vars("time")
    score = layers
    if by := options.get("by"):
        first, second = (layers.isel(band=band - 1, drop=True) for band in (by[0], by[-1]))
        score = first if len(by) == 1 else (first - second) / (first + second)
    score = -score if options["min"] else score
    which = score.fillna(-np.inf).argmax("layer")
    has_winner = score.notnull().any("layer")
    result = {
        "values": layers.isel(layer=which).where(has_winner),
        "which": layers.layer.reset_coords(drop=True).isel(layer=which).where(has_winner),
    }
    if times is not None:
        result["when"] = times.broadcast_like(score).isel(layer=which).where(has_winner)
    return xr.Dataset({name: array.drop_vars("layer") for name, array in result.items()})


def expected_outputs(arrays, reduced, options):
    layers = as_layers(arrays, reduced, by_time="every" in options)
    if "every" in options:
        unit = {"month": "M8[M]", "year": "M8[Y]"}[options["every"]]
        periods = layers.time.values.astype(unit)
        starts = np.arange(periods[0], periods[-1] + 1)
        results = [
            reduce_layers(layers.where(xr.DataArray(periods == start, dims="layer")), options)
            for start in starts
        ]
        result = xr.concat(results, "time", data_vars="all", coords="minimal", compat="override")
        result["time"] = starts.astype("M8[ns]")
    else:
        result = reduce_layers(layers, options)
    return result.isel(band=np.subtract(options["band"], 1)) if "band" in options else result


def flags(options):
    words = []
    for name, value in options.items():
        if value is True:
            words.append(f"--{name}")
        elif value:
            words.append(f"--{name} {','.join(map(str, np.ravel(value)))}")
    return " ".join(words)


def run_and_check(run, rng, kind, names, arrays, reduced, options):
    """Run the composite into a random format, and compare its three outputs with xarray's."""
    expected = expected_outputs(arrays, reduced, options)
    suffix = rng.choice([".nc", ".zarr", ".tif"] if "lat" in expected.dims else [".nc", ".zarr"])
    options |= {name: name + suffix for name in ("which", "when") if name in expected}
    command = "composite", *names, f"-o values{suffix}", flags(options)
    run(*command)
    for name, array in expected.data_vars.items():
        array = array.transpose(*arrays[0].dims, missing_dims="ignore")
        message = f"{name} of {' '.join(command)}, with the axes {arrays[0].dims}"
        try:
            if suffix == ".tif":
                array = array.transpose("time", ...) if "every" in options else array
                if name == "when":  # it has the time of day if steps share a date
                    layers = as_layers(arrays, reduced, by_time=False)
                    is_shared = layers.sizes["layer"] > (
                        len(set(layers.time.values.flat)) if "time" in reduced else 1
                    )
                    array = as_numbers(array).where(array.notnull()) * (10**6 if is_shared else 1)
                assert_geotiff_holds(name + suffix, north_up(array))
            else:
                assert_dataset_equals(name + suffix, array, kind)
        except AssertionError as error:
            raise AssertionError(f"{message}: {error}") from error


def assert_dataset_equals(path, expected, kind):
    """Compare the axes, coordinates and values. Axes of length 1 may stay or go."""
    written = read_dataset(path)[0]
    written, expected = written.squeeze(), expected.squeeze()
    assert written.dims == expected.dims
    for name, coordinate in expected.coords.items():
        if coordinate.ndim and not (kind.is_geotiff and name == "band"):
            np.testing.assert_array_equal(written[name], coordinate, name)
    np.testing.assert_array_equal(written, expected)
    assert not path.startswith("values") or written.units == "K"


@pytest.mark.parametrize("case", range(7))
@pytest.mark.parametrize("name", KINDS)
def test_maps(run, rng, name, case):
    kind = KINDS[name]
    places = map_axes(ROWS, COLUMNS, runs_north=not kind.is_geotiff and rng.random() < 0.5)
    arrays = draw_arrays(rng, kind, places)
    options, reduced = draw_reduction(rng, kind)
    whole, mask_kinds = arrays[0], ["mask.geojson", "mask.tif", "mask.npy"]
    if kind.count > 1 and rng.random() < 0.35:
        # The first two inputs reach opposite corners, and all of them cover the middle.
        options["mosaic"], mask_kinds = True, ["mask.geojson"]
        starts = [(0, 0), (2, 2), *rng.integers(0, 3, (kind.count - 2, 2))]
        arrays = [
            array.isel(lat=slice(row, row + ROWS - 2), lon=slice(column, column + COLUMNS - 2))
            for array, (row, column) in zip(arrays, starts, strict=True)
        ]
    names = save_inputs(rng, kind, arrays)
    arrays = [array.reindex(lat=whole.lat, lon=whole.lon) for array in arrays]
    if rng.random() < 0.4:
        grid = xr.DataArray(np.zeros((ROWS, COLUMNS)), places, ("lat", "lon"))
        options["mask"], hidden = draw_mask(
            rng, mask_kinds, grid.transpose(*whole.dims, missing_dims="ignore")
        )
        arrays = [array.where(~hidden) for array in arrays]
    if rng.random() < 0.35:
        options["bbox"] = [10.2, 47.9, 11.1, 49.2]
        box = {"lat": abs(places["lat"] - 48.55) < 0.65, "lon": abs(places["lon"] - 10.65) < 0.45}
        arrays = [array.isel(box) for array in arrays]
    run_and_check(run, rng, kind, names, arrays, reduced, options)


@pytest.mark.parametrize("axis", ["station", "face"])
@pytest.mark.parametrize(
    "name", ["one series", "one series of bands", "several periods", "several with the same times"]
)
@pytest.mark.parametrize("case", range(2))
def test_stations_and_meshes_keep_their_coordinates(run, rng, name, axis, case):
    kind = KINDS[name]
    places = {"lat": (axis, rng.uniform(40, 50, 5)), "lon": (axis, rng.uniform(0, 10, 5))}
    if axis == "station":
        places["station"] = np.array([11, 7, 23, 5, 42], "int32")
    arrays = draw_arrays(rng, kind, places)
    options, reduced = draw_reduction(rng, kind)
    options = {name: value for name, value in options.items() if name not in ("band", "by")}
    run_and_check(run, rng, kind, save_inputs(rng, kind, arrays), arrays, reduced, options)


@pytest.mark.parametrize("style", ["ome", "imagej"])
@pytest.mark.parametrize(
    ("axes", "options", "reduced"),
    [
        ("TZCYX", "", "Z"),
        ("TZCYX", "--min", "Z"),
        ("TZCYX", "--over time,z", "TZ"),
        ("TZCYX", "--over time", "T"),
        ("TCYX", "", "T"),
    ],
)
def test_a_microscope_image_keeps_its_other_axes(run, rng, style, axes, options, reduced):
    sizes = {"T": 2, "Z": 4, "C": 3, "Y": 5, "X": 6}
    stack = xr.DataArray(rng.integers(0, 999, [sizes[a] for a in axes], "u2"), dims=tuple(axes))
    tifffile.imwrite(
        "cells.tif",
        stack.values,
        photometric="minisblack",
        metadata={"axes": axes},
        **{style: True},
    )
    run("composite cells.tif -o out.tif", options)
    expected = stack.min(tuple(reduced)) if "--min" in options else stack.max(tuple(reduced))
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "".join(expected.dims)
        np.testing.assert_array_equal(file.asarray(), expected.values, strict=True)


def test_several_axes_without_time_need_over(run, rng):
    kind = KINDS["one ensemble"]
    names = save_inputs(rng, kind, draw_arrays(rng, kind, map_axes(ROWS, COLUMNS)))
    message = run("composite", *names, "-o out.nc", status=1).err
    assert "--over" in message and "member" in message


@pytest.mark.parametrize("sizes", [{}, {"time": 1}, {"time": 1, "band": 1}], ids=str)
def test_an_input_with_no_axis_to_reduce_is_copied(run, rng, sizes):
    kind = Inputs(1, sizes, None)
    arrays = draw_arrays(rng, kind, map_axes(ROWS, COLUMNS, runs_north=True))
    run("composite", *save_inputs(rng, kind, arrays), "-o values.nc")
    assert_dataset_equals("values.nc", arrays[0], kind)


def test_periods_of_unequal_length_are_joined(run, rng):
    kind = KINDS["several periods"]
    arrays = draw_arrays(rng, kind, map_axes(ROWS, COLUMNS))
    arrays[1] = arrays[1].isel(time=[0])
    run_and_check(run, rng, kind, save_inputs(rng, kind, arrays), arrays, {"time"}, {"min": False})
