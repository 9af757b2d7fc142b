"""Every format reads from a URL as from disk, whatever the server does on the way."""

import base64
import gzip
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio.shutil
import tifffile
import xarray as xr
import zarr
from rasters import UTM, noise, save
from servers import Server, every_seventh

from maxpool import scenes
from maxpool.storage.remote import transfers

X = noise((300, 400), high=60_000)
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate", **UTM}


def dataset():
    cells = np.where(X > 59_000, 65_000, X)
    heat = (("lat", "lon"), cells, {"valid_range": [0, 60_000]})
    return xr.Dataset({"heat": heat}, {"lat": np.linspace(1, 30, 300), "lon": np.arange(400) / 8})


def array(name, **options):
    cells = zarr.create(store=name, shape=X.shape, chunks=100, dtype=X.dtype, **options)
    cells[:200] = X[:200]  # the other chunks are never written


def with_sidecars(name):
    save(name, X)
    Path("in.tfw").write_text("30\n0\n0\n-30\n500015\n4999985\n")
    band = f'<PAMRasterBand band="1"><NoDataValue>{X.max()}</NoDataValue></PAMRasterBand>'
    Path("in.tif.aux.xml").write_text(f"<PAMDataset><SRS>EPSG:32610</SRS>{band}</PAMDataset>")


def with_mask_file(name):
    save(name, X, **UTM)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(name, "r+") as file:
        file.write_mask(X < 50_000)


def vrt(name):
    os.mkdir("parts")
    rasterio.shutil.copy(save("parts/a b.tif", X, **TILED), name, driver="VRT")


def hdf5(name):
    with h5py.File(name, "w") as file:
        file.create_dataset("heat", data=X, chunks=(100, 100), compression="gzip")


def virtual_hdf5(name):
    hdf5("part.h5")
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[...] = h5py.VirtualSource("part.h5", "heat", X.shape)
    with h5py.File(name, "w") as file:
        file.create_virtual_dataset("heat", layout)


def ome_in_two_files(name):
    sizes = 'SizeX="400" SizeY="300" SizeZ="2" SizeC="1" SizeT="1"'
    files = [(name, X), ("sister.ome.tif", X[::-1])]
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{file}">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z, (file, _) in enumerate(files)
    )
    pixels = f'<Pixels DimensionOrder="XYZCT" Type="uint16" {sizes}>{planes}</Pixels>'
    for z, (file, cells) in enumerate(files):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image>{pixels}</Image></OME>'
        tifffile.imwrite(file, cells, description=xml, metadata=None)


def sharded(name):
    zarr.create_array(name, data=X, chunks=(50, 50), shards=(150, 200))


def zipped(name):
    array("inner")
    shutil.make_archive(name[:-4], "zip", "inner")


FILES = {
    "masked.tif": lambda name: save(name, X, mask=X < 50_000, **TILED),
    "in.tif": with_sidecars,
    "beside.tif": with_mask_file,
    "stack.tif": lambda name: tifffile.imwrite(
        name, np.stack([X, X[::-1]]), imagej=True, metadata={"axes": "ZYX"}
    ),
    "pages.tif": lambda name: tifffile.imwrite(name, np.stack([X, X[::-1]]), compression="zlib"),
    "in.ome.tif": ome_in_two_files,
    "in.png": lambda name: save(name, X, **UTM),
    "in.jp2": lambda name: save(name, X, blockxsize=128, blockysize=128, **UTM),
    "in.bil": lambda name: save(name, X, driver="ENVI", **UTM),
    "in.grib2": lambda name: save(name, X.astype("f4"), driver="GRIB", **UTM),
    "in.vrt": vrt,
    "in.npy": lambda name: np.save(name, np.asfortranarray(X)),
    "in.npz": lambda name: np.savez_compressed(name, X),
    "in.csv": lambda name: np.savetxt(name, X[:40], "%d", ","),
    "in.nc": lambda name: dataset().to_netcdf(name),
    "classic.nc": lambda name: dataset().astype("i4").to_netcdf(name, format="NETCDF3_CLASSIC"),
    "in.h5": hdf5,
    "virtual.h5": virtual_hdf5,
    "in.zarr": array,
    "store": array,
    "old.zarr": lambda name: array(name, zarr_format=2),
    "group.zarr": lambda name: dataset().to_zarr(name, encoding={"heat": {"chunks": (100, 200)}}),
    "shards.zarr": sharded,
    "in.zarr.zip": zipped,
    "in.tif.gz": lambda name: Path(name).write_bytes(
        gzip.compress(Path(save("plain.tif", X, **UTM)).read_bytes())
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore")


def results(run, name):
    return run(f"peaks {name} --top 20 --band all").out


@pytest.mark.parametrize("name", FILES)
def test_every_format_though_one_request_in_seven_fails(run, web, bucket, small_tiles, name):
    FILES[name](name)
    bucket.upload(*os.listdir())
    web.fault = bucket.server.fault = every_seventh
    expected = results(run, name)
    assert results(run, f"{web.url}/{name}") == expected
    assert results(run, f"{bucket.url}/{name}") == expected


@pytest.mark.parametrize("name", ["in.tif", "in.npy", "in.nc", "in.h5", "in.zarr", "shards.zarr"])
def test_a_plain_server_without_ranges_or_versions(run, web, name):
    FILES[name](name)
    web.has_ranges = web.has_versions = False
    web.fault = every_seventh
    done = run(f"peaks {web.url}/{name} --top 20 --band all")
    assert done.out == results(run, name)
    assert done.err.count("is downloaded whole") == (".zarr" not in name)


def is_of_cells(request):
    is_chunk = request.path.endswith(("c/1/1", "/1.1"))
    return is_chunk or request.headers.get("range", "bytes=0-16383") != "bytes=0-16383"


@pytest.mark.parametrize("name", ["masked.tif", "in.npy", "in.nc", "in.h5", "in.zarr", "in.png"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(403, "403 Forbidden"), (503, "503 Service Unavailable, also when"), ("drop", "dropped")],
)
def test_a_lasting_failure_is_one_clear_error(run, web, small_tiles, name, fault, cause):
    FILES[name](name)
    web.fault = lambda request: fault if is_of_cells(request) else None
    message = run(f"pool {web.url}/{name} out.npy -k 2", 1).err
    assert f"Error: cannot read {web.url}/{name}: " in message
    assert cause in message
    assert "damaged" not in message
    assert not Path("out.npy").exists()


@pytest.mark.parametrize("fault", ["stall", "trickle"])
def test_a_stalled_server(run, web, monkeypatch, fault):
    monkeypatch.setattr(transfers, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(transfers, "RETRY_SECONDS", 0.3)
    save("in.tif", X, **TILED)
    web.fault = lambda request: fault if is_of_cells(request) else None
    assert "stalled" in run(f"pool {web.url}/in.tif -k 2", 1).err


@pytest.mark.parametrize("name", ["masked.tif", "in.npy", "in.h5"])
def test_a_file_that_is_replaced(run, web, small_tiles, name):
    FILES[name](name)
    web.fault = lambda request: os.utime(name, (5, 5)) if is_of_cells(request) else None
    assert "has changed during the job" in run(f"pool {web.url}/{name} -k 2", 1).err


def test_a_store_that_is_removed_has_no_empty_chunks(run, web, small_tiles):
    array("in.zarr")
    web.fault = lambda request: shutil.rmtree("in.zarr", True) if is_of_cells(request) else None
    assert "has changed during the job" in run(f"pool {web.url}/in.zarr -k 2", 1).err


def test_a_forbidden_sidecar_is_not_taken_for_a_missing_one(run, web):
    with_sidecars("in.tif")
    web.fault = lambda request: 403 if request.path.endswith(".aux.xml") else None
    assert "in.tif.aux.xml: the server answers 403" in run(f"peaks {web.url}/in.tif", 1).err
    web.fault = lambda request: None if Path(request.path[1:]).exists() else 403  # as S3 may
    assert results(run, f"{web.url}/in.tif") == results(run, "in.tif")


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.nc", "a.zarr", "a.csv", "a.npz", "a"])
def test_what_is_not_there(run, web, name):
    assert "404 Not Found" in run(f"peaks {web.url}/{name}", 1).err


def test_a_wildcard_in_a_bucket_is_explained(run, bucket):
    assert "is not expanded" in run(f"peaks {bucket.url}/*.tif", 1).err


@pytest.mark.parametrize("name", ["masked.tif", "in.bil", "in.npy", "in.zarr"])
def test_a_truncated_file_is_named_by_its_url(run, web, name):
    FILES[name](name)
    cut = max((p for p in (Path(name), *Path(name).rglob("*")) if p.is_file()), key=os.path.getsize)
    os.truncate(cut, cut.stat().st_size // 2)
    message = run(f"peaks {web.url}/{name}", 1).err
    assert f"{web.url}/{name}" in message
    assert "vsimaxpool" not in message


def test_a_group_that_cannot_be_listed(run, web, bucket):
    dataset().to_zarr("in.zarr", consolidated=False)
    bucket.upload("in.zarr")
    assert "--variable" in run(f"peaks {web.url}/in.zarr", 1).err
    assert results(run, f"{web.url}/in.zarr --variable heat") == results(run, "in.zarr")
    assert results(run, f"{bucket.url}/in.zarr") == results(run, "in.zarr")
    web.has_indexes = True
    assert results(run, f"{web.url}/in.zarr") == results(run, "in.zarr")


def test_masks_of_every_kind(run, web):
    save("a_B04.tif", X, **UTM)
    save("a_SCL.tif", (X > 59_000).astype("u1"), **UTM)
    np.save("mask.npy", X % 2)
    ring = [[-123, 45.1], [-122.95, 45.1], [-122.95, 45.2], [-123, 45.2], [-123, 45.1]]
    Path("land.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    web.fault = lambda request: None if request.query == "key=B04" else 403
    line = "{0}a_B04.tif{1} --mask {0}mask.npy{1} --mask {0}land.geojson{1} --mask-each B04=SCL"
    expected = results(run, line.format("", ""))
    assert results(run, line.format(f"{web.url}/", "?key=B04")) == expected
    assert expected != results(run, "a_B04.tif")


@pytest.mark.parametrize("name", ["masked.tif", "group.zarr"])
def test_secrets_are_sent_but_never_shown(run, web, name):
    FILES[name](name)
    secrets = "sig=hush%2F2", f"Basic {base64.b64encode(b'me:hush@1').decode()}"
    web.fault = lambda r: None if (r.query, r.headers.get("authorization")) == secrets else 403
    url = f"{web.url.replace('//', '//me:hush%401@')}/{name}?sig=hush%2F2"
    Path("list").write_text(f"{url}\n{url}\n")
    said = [
        run(f"peaks {url} -o out.csv"),
        run("composite @list -o out.zarr --which out.tif"),
        run(f"pool {url} --into out -k 2"),
        run(f"pool {url} {url} --into out -k 2", 2),
        run(f"unpool a b c {url}", 2),
        run(f"overviews {url} {url}", 2),
        run(f"peaks {url}3", 1),
        run(f"peaks /vsicurl/{url}3", 1),
    ]
    with pytest.raises(OSError, match="403") as caught:
        scenes.peaks(f"{url}3")
    files = [file for top in Path().glob("out*") for file in (top, *top.rglob("*"))]
    written = [file.read_bytes() for file in files if file.is_file()]
    assert "hush" not in f"{said}{written}{traceback.format_exception(caught.value)}"
    assert f"{web.url}/{name}" in Path("out.csv").read_text()
    assert os.listdir("out") == [name]


def test_urls_that_differ_only_in_their_queries_are_two_inputs(web):
    web.fault = lambda request: None if request.query == "id=1" else 404
    np.save("in.npy", X)
    with pytest.raises(OSError, match="1 of 2 inputs failed") as caught:
        scenes.peaks([f"{web.url}/in.npy?id=1", f"{web.url}/in.npy?id=2"])
    assert list(caught.value.failures) == [f"{web.url}/in.npy?id=2"]


def test_names_that_need_escapes(web, bucket):
    os.mkdir("a b+é")
    array("a b+é/c%d=1.zarr")
    bucket.upload("a b+é")
    expected = scenes.peaks("a b+é/c%d=1.zarr").tolist()
    assert scenes.peaks(f"{web.url}/a%20b+%C3%A9/c%25d=1.zarr/").tolist() == expected
    assert scenes.peaks(f"{bucket.url}/a b+é/c%d=1.zarr").tolist() == expected


def test_only_the_blocks_that_are_needed_are_fetched(run, web):
    blocks = {"blockxsize": 256, "blockysize": 256}
    save("in.tif", noise((2048, 2048), high=60_000), **TILED | blocks)
    run(f"peaks {web.url}/in.tif")
    assert web.sent < 1.01 * os.path.getsize("in.tif")
    assert len(web.requests) < 20
    web.sent = 0
    run(f"peaks {web.url}/in.tif --bbox -122.88,45.03,-122.85,45.06")  # inside one block
    assert web.sent < 1.2 * os.path.getsize("in.tif") / 64


def test_a_copy_leaves_half_of_the_disk_free(run, web, monkeypatch):
    FILES["in.nc"]("in.nc")
    monkeypatch.setattr("maxpool.reporting.temporary_room", lambda: 1000)
    assert "TMPDIR" in run(f"peaks {web.url}/in.nc", 1).err


def test_jobs_on_several_threads(web):
    save("in.tif", X, **TILED)
    with ThreadPoolExecutor(6) as threads:
        found = list(threads.map(scenes.peaks, [f"{web.url}/in.tif"] * 12))
    assert all(each.tolist() == scenes.peaks("in.tif").tolist() for each in found)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_reads_from_the_web_and_says_why_not_from_a_bucket(web, bucket):
    bucket.upload(save("in.tif", X, **UTM))
    expected = scenes.peaks(f"{web.url}/in.tif").tolist()
    assert scenes.peaks(f"{bucket.url}/in.tif").tolist() == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(scenes.peaks, [f"{web.url}/in.tif"]).get(60).tolist() == expected
        with pytest.raises(OSError, match="spawn"):
            pool.apply_async(scenes.peaks, [f"{bucket.url}/in.tif"]).get(60)


def test_the_names_that_gdal_gives_to_urls(run, web, bucket):
    with_sidecars("in.tif")
    with zipfile.ZipFile("in.zip", "w") as archive:
        for name in ("in.tif", "in.tfw", "in.tif.aux.xml"):
            archive.write(name)
    rasterio.shutil.copy("in.tif", "local.vrt", driver="VRT")
    bucket.upload(*os.listdir())
    web.fault = lambda request: None if request.query == "token=1" else 403
    signed, in_bucket = f"/vsicurl/{web.url}/in.tif?token=1", bucket.url.replace("s3://", "/vsis3/")
    source = Path("local.vrt").read_text().replace('"1">in.tif<', '"0">{}<')
    Path("web.vrt").write_text(source.format(signed))
    Path("zip.vrt").write_text(source.format(f"/vsizip/{in_bucket}/in.zip/in.tif"))
    expected = results(run, "in.tif")
    for name in (
        *(signed, f"{in_bucket}/in.tif", "web.vrt", "zip.vrt", "/vsizip/in.zip/in.tif"),
        *(f"/vsizip/{in_bucket}/in.zip/in.tif", f"/vsizip/{{{in_bucket}/in.zip}}/in.tif"),
        *(
            f"/vsizip{in_bucket}/in.zip/in.tif",
            f"/vsizip/{{/vsicurl/{web.url}/in.zip?token=1}}/in.tif",
        ),
    ):
        assert results(run, name) == expected, name
    assert results(run, f"GTIFF_DIR:1:{signed}") == results(run, "GTIFF_DIR:1:in.tif")
    web.requests.clear()
    Path("outer.vrt").write_text(source.format("web.vrt"))
    assert "only the outermost VRT" in run("peaks outer.vrt", 1).err
    assert "not read" in run(f"peaks /vsicurl?url={web.url}/in.tif", 2).err
    assert not web.requests


def test_a_login_from_netrc_through_redirects_and_a_cookie(run, web, monkeypatch):
    """As at NASA Earthdata, only the login server gets the password, and only once."""
    save("in.tif", X, **TILED)
    Path("netrc").write_text("machine localhost login me password hush")
    monkeypatch.setenv("NETRC", os.path.abspath("netrc"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")

    def archive(request):
        if request.path == "/welcome":
            return 302, {"location": "/in.tif", "set-cookie": f"{web.server_port}=in; Path=/"}
        if f"{web.server_port}=in" not in request.headers.get("cookie", ""):
            return 302, {"location": login.url.replace("127.0.0.1", "localhost")}

    def password(request):
        is_right = request.headers.get("authorization") == "Basic bWU6aHVzaA=="
        return (302, {"location": f"{web.url}/welcome"}) if is_right else 401

    with Server() as login:
        web.fault, login.fault = archive, password
        assert results(run, f"{web.url}/in.tif") == results(run, "in.tif")
    assert len(login.requests) == 1
    assert not any("authorization" in request.headers for request in web.requests)


def test_a_local_job_imports_nothing_remote():
    save("in.tif", X, **UTM)
    program = """
import sys, maxpool.scenes
maxpool.scenes.pool("in.tif", "out.tif", window=2)
print([*{"obstore", "maxpool.storage.remote"} & sys.modules.keys()])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
