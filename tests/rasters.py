"""Small rasters to test with, and what pooling them should give by a separate, simple route."""

import warnings

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags

UTM = {"crs": "EPSG:32610", "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 5_000_000)}


def opened(path, mode="r", **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, mode, **options)


def noise(shape, dtype="uint16", low=1, high=100):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


def save(path, pixels, *, mask=None, attributes=(), **options):
    """Write (bands,) rows and columns. `attributes`, such as scales, are set on the dataset."""
    bands = pixels.reshape(-1, *pixels.shape[-2:])
    count, height, width = bands.shape
    options = {"count": count, "height": height, "width": width, "dtype": bands.dtype} | options
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), opened(path, "w", **options) as file:
        for name, value in dict(attributes).items():
            setattr(file, name, value)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return path


def valid_pixels(path, **options):
    """The data bands, masked by nodata, NaN, mask and alpha; magnitudes if they are complex."""
    with opened(path, **options) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
        pixels = file.read()
        pixels = np.abs(pixels.astype(complex)) if pixels.dtype.kind == "c" else pixels
        hidden = pixels != pixels
        for i, nodata in enumerate(file.nodatavals):
            if nodata is not None:
                hidden[i] |= pixels[i] == nodata
            if MaskFlags.per_dataset in file.mask_flag_enums[i]:
                hidden[i] |= file.read_masks(i + 1) == 0
        data = [colour != ColorInterp.alpha for colour in file.colorinterp]
        return np.ma.MaskedArray(pixels, hidden)[data]


def block_maxima(bands, k):
    """Of k × k blocks, partial ones kept: the maxima, and the rows and columns of the first."""
    count, height, width = bands.shape
    rows, cols = -(-height // k), -(-width // k)
    padded = np.ma.masked_all((count, rows * k, cols * k), bands.dtype)
    padded[:, :height, :width] = bands
    blocks = padded.reshape(count, rows, k, cols, k).swapaxes(2, 3).reshape(count, rows, cols, -1)
    maxima = blocks.max(axis=-1)
    first = (blocks == maxima[..., None]).filled(False).argmax(axis=-1)
    where = np.arange(rows)[:, None] * k + first // k, np.arange(cols) * k + first % k
    return maxima, np.where(np.ma.getmaskarray(maxima), -1, where)


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
    np.testing.assert_array_equal(np.ma.filled(actual, 0), np.ma.filled(expected, 0))
