"""Make three years of daily temperatures with two regions, and four cloudy scenes of fields.

python examples/seasons.py [FOLDER]          needs the `raster` extra
"""

import json
import sys
from datetime import date
from pathlib import Path

import netCDF4
import numpy as np
import rasterio

HEAT_WAVES = {date(2021, 6, 29): 41.5, date(2022, 7, 19): 40.25, date(2023, 8, 24): 42.0}
LATITUDES, LONGITUDES = np.arange(55, 35, -1), np.arange(-10, 20)
SCENES, SIDE, FIELD = ["20240415", "20240530", "20240714", "20240828"], 120, 20
VEGETATION, CLOUD = 4, 9  # Sentinel-2's classes
REGIONS = {
    "Valley": [(3.2, 43.4), (7.4, 43.6), (6.6, 47.3), (3.6, 46.7)],
    "Uplands": [(7.4, 43.6), (11.5, 44.5), (10.3, 48.2), (6.6, 47.3)],
}


def save_year(peak, heat, path):
    """Degrees Celsius, with a heat wave that reaches `heat` at 45° N, 5° E on the day `peak`."""
    new_year = date(peak.year, 1, 1)
    days, lat, lon = np.ix_(np.arange(365), LATITUDES, LONGITUDES)
    usual = 15 + (45 - lat) / 2 - 10 * np.cos((days - 20) * 2 * np.pi / 365)
    wave = heat - 4 * abs(days - (peak - new_year).days) - 2 * np.hypot(lat - 45, lon - 5)
    with netCDF4.Dataset(path, "w") as file:
        for name, values, units in (
            ("time", days, f"days since {new_year}"),
            ("lat", lat, "degrees_north"),
            ("lon", lon, "degrees_east"),
        ):
            file.createDimension(name, values.size)
            file.createVariable(name, "f8", name).units = units
            file[name][:] = values.ravel()
        file.createVariable("tmax", "f4", ("time", "lat", "lon")).units = "degC"
        file["tmax"][:] = np.maximum(usual, wave)


def save_regions(path):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {"type": "Polygon", "coordinates": [[*corners, corners[0]]]},
        }
        for name, corners in REGIONS.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def save_scene(number, stem):
    """Blue, green, red and infrared, and the classes. Each scene lies 10 pixels further east."""
    rows, cols = np.indices((SIDE, SIDE))
    ripest = (rows // FIELD + (cols + 10 * number) // FIELD) % len(SCENES)
    green = 1 / (1 + abs(ripest - number))
    bands = np.array([600 - 300 * green, 900 + 0 * green, 1500 - 1100 * green, 2000 + 2000 * green])
    cloud = np.hypot(rows - 30 * number, cols - 60) < 25
    bands[:, cloud] = 6000
    corner = rasterio.Affine(10, 0, 600_000 + 100 * number, 0, -10, 5_000_000)
    classes = np.where(cloud, CLOUD, VEGETATION)[None]
    for kind, cells in {"bands": bands, "classes": classes}.items():
        layout = "GTiff", SIDE, SIDE, len(cells), "EPSG:32631", corner, "uint16", 0
        with rasterio.open(f"{stem}_{kind}.tif", "w", *layout) as file:
            file.write(cells.astype("uint16"))


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo")
    for name in ("heat", "fields"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for peak, heat in HEAT_WAVES.items():
        save_year(peak, heat, folder / f"heat/{peak.year}.nc")
    save_regions(folder / "regions.geojson")
    for number, day in enumerate(SCENES):
        save_scene(number, folder / "fields" / day)


if __name__ == "__main__":
    main()
