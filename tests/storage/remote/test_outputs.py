"""An output in a bucket is whole or does not open, and replaces nothing but itself."""

import filecmp
import json
import os
import re
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pytest
import xarray as xr
import zarr
from affine import Affine, loadsw
from rasters import UTM, noise, save
from servers import SECRET, Server, every_seventh

from maxpool import scenes
from maxpool.storage.files import UNFINISHED
from maxpool.storage.remote import clouds, transfers

X = noise((600, 500), high=60_000)


@pytest.fixture(autouse=True)
def scene(nowhere_else, small_tiles):
    save("in.tif", X, tiled=True, **UTM)


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


@pytest.mark.parametrize(
    "line",
    [
        "pool in.tif {0}/a.tif -k 2 --coords {0}/b.zarr --preview {0}/c.png",
        "pool in.tif {0}/a.png -k 2 --offsets {0}/b.npy",
        "pool in.tif {0}/a.zarr -k 2",
        "pool in.tif --into {0}/many/ -k 2",
        "peaks in.tif {0}/a.geojson",
        "composite in.tif in.tif -o {0}/a.zarr --which {0}/b.tif",
        "overviews in.tif {0}/a.zarr",
        "overviews in.tif --into {0}",
    ],
)
def test_the_same_bytes_though_one_request_in_seven_fails(run, bucket, line):
    os.mkdir("here")
    run(line.format("here"))
    bucket.server.fault = every_seventh
    run(line.format(bucket.url))
    assert bucket.names() == files_in("here")
    assert filecmp.cmpfiles("here", bucket.download(), bucket.names(), False)[1:] == ([], [])
    assert "--overwrite" in run(line.format(bucket.url), 1).err
    run(line.format(bucket.url) + " --overwrite")
    assert bucket.names() == files_in("here")


def test_a_large_file_goes_in_parts(run, bucket, monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 5 << 20)
    np.save("in.npy", x := noise((1000, 1500), "f4"))
    bucket.server.fault = every_seventh
    run(f"pool in.npy {bucket.url}/a.npy -k 1")
    assert any("partNumber=2" in request.query for request in bucket.server.requests)
    np.testing.assert_array_equal(np.load(bucket.download() / "a.npy"), x)


def test_overwrite_removes_only_the_output(run, bucket):
    others = ["a.tif.bak", "a.tif2", "a.zarr.txt", "a.zarr2/zarr.json", "photos.zarr/1.jpg"]
    for key in (*others, "a.tif", "a.tif.aux.xml", "a.zarr/.zgroup", "a.zarr/old/0.0"):
        bucket.store.put(key, b"old")
    run(f"pool in.tif {bucket.url}/a.tif -k 2 --coords {bucket.url}/a.zarr --overwrite")
    assert "not a Zarr" in run(f"pool in.tif {bucket.url}/photos.zarr -k 2 --overwrite", 1).err
    kept = [key for key in bucket.names() if bucket.store.get(key).bytes() == b"old"]
    assert kept == others


def test_no_output_takes_another_rasters_world_file(run, bucket):
    save("map.jpg", np.zeros((4, 8), "u1"), driver="JPEG")
    save("photo.tif", np.zeros((4, 8), "u1"))
    Path("map.wld").write_text("10\n0\n0\n-10\n5000\n7000\n")
    run("pool map.jpg map.png -k 2")
    bucket.upload("map.jpg", "map.wld", "map.png", "map.pgw")
    run(f"pool map.jpg {bucket.url}/map.png -k 4 --overwrite")
    world = loadsw(bytes(bucket.store.get("map.pgw").bytes()).decode())
    assert world == Affine(40, 0, 4995, 0, -40, 7005)
    assert "map.wld" in run(f"pool photo.tif {bucket.url}/map.tif -k 2", 1).err
    assert bucket.names() == ["map.jpg", "map.pgw", "map.png", "map.png.aux.xml", "map.wld"]


def test_an_input_is_not_replaced(run, bucket):
    run(f"pool in.tif {bucket.url}/a.zarr -k 2")
    bucket.upload("in.tif")
    before = bucket.names()
    for line in (
        *("a.zarr {0}/a.zarr/", "a.zarr {0}/a.zarr/b.zarr", "in.tif --into {0}"),
        *("a.zarr {0}//a.zarr", "/a.zarr {0}/a.zarr", "in.tif {0}//in.tif"),
    ):
        line = f"pool {bucket.url}/{line.format(bucket.url)} -k 2 --overwrite"
        assert "is the input" in run(line, 1).err
    assert (
        "two outputs"
        in run("pool in.tif {0} -k 2 --coords {0}".format(f"{bucket.url}/b.zarr"), 1).err
    )
    assert bucket.names() == before


def test_a_failed_run_leaves_nothing(run, bucket):
    bucket.server.fault = lambda r: (
        403 if r.method == "PUT" and r.path.endswith(("1/0", "1.0")) else None
    )
    message = run(f"pool in.tif {bucket.url}/a.zarr -k 2", 1).err
    assert message == f"Error: cannot write {bucket.url}/a.zarr: the server answers 403 Forbidden\n"
    assert bucket.names() == []


@pytest.mark.parametrize("line", ["pool in.tif {} -k 2", "overviews in.tif {}"])
def test_a_store_never_opens_before_it_is_whole(run, bucket, line):
    """Whatever request a run is killed at, since each object is written once."""
    run(line.format(f"{bucket.url}/a.zarr"))
    puts = [r.path.split("/a.zarr/")[1] for r in bucket.server.requests if r.method == "PUT"]
    assert puts[0] == UNFINISHED
    for at, key in enumerate(puts):
        folder, name = os.path.split(key)
        if name in ("zarr.json", ".zarray", ".zgroup"):
            later = [other for other in puts[at + 1 :] if other.startswith(folder and f"{folder}/")]
            assert set(later) <= {os.path.join(folder, ".zmetadata")}


def test_the_remains_of_a_killed_run_need_no_overwrite(run, bucket):
    for key in (UNFINISHED, "band_data/c/9/9", "band_data/zarr.json"):
        bucket.store.put(f"a.zarr/{key}", b"old")
    run(f"pool in.tif {bucket.url}/a.zarr -k 2")
    run("pool in.tif a.zarr -k 2")
    assert files_in(bucket.download() / "a.zarr") == files_in("a.zarr")


def test_a_run_gives_way_to_a_later_one(run, bucket):
    def take_over(request):
        if request.method == "PUT" and UNFINISHED not in request.path:
            bucket.store.put(f"a.zarr/{UNFINISHED}", b"another")

    bucket.server.fault = take_over
    assert "another run" in run(f"pool in.tif {bucket.url}/a.zarr -k 2", 1).err
    assert f"a.zarr/{UNFINISHED}" in bucket.names()
    with pytest.raises((OSError, ValueError)):
        zarr.open(str(bucket.download() / "a.zarr"), mode="r")


def test_only_a_bucket_can_be_written(run, web):
    for line in (f"{web.url}/a.tif", f"{web.url}/a.zarr", f"--into {web.url}"):
        assert "s3://" in run(f"pool in.tif {line} -k 2", 2).err
    assert not web.requests


def test_a_missing_bucket(run, bucket):
    for line in (
        f"in.tif {bucket.url}x/a.tif",
        f"in.tif {bucket.url}x/a.zarr",
        f"{bucket.url}x/a.nc",
    ):
        assert "NoSuchBucket" in run(f"pool {line} -k 2", 1).err


def test_a_name_that_no_bucket_has(bucket):
    with pytest.raises(OSError, match="not the name of a bucket"):
        scenes.peaks("s3://a b/in.tif")


def test_a_list_of_inputs(run, bucket):
    save("a b.tif", X // 2, **UTM)
    save("@at.tif", X // 3, **UTM)
    Path("list").write_bytes(b"\xef\xbb\xbfin.tif \r\n\r\na b.tif\n@at.tif")
    bucket.upload("list")
    expected = scenes.peaks(["in.tif", "a b.tif", "@at.tif"], top="all").tolist()
    assert scenes.peaks("@list", top="all").tolist() == expected
    assert scenes.peaks([f"@{bucket.url}/list"], top="all").tolist() == expected
    run("pool @list --into small -k 2")
    run("overviews @list --into large")
    assert files_in("small") == files_in("large") == ["@at.tif", "a b.tif", "in.tif"]
    run("composite @list -o least.zarr --min")
    np.testing.assert_array_equal(xr.open_zarr("least.zarr").band_data, X // 3)
    assert "--into" in run("pool @list a.tif -k 2", 2).err
    assert "cannot read the list nothing" in run("peaks @nothing", 1).err


def signatures(server):
    return {request.headers.get("authorization", "")[:35] for request in server.requests}


def test_credentials_of_s3(run, bucket, web, monkeypatch):
    """The web server stands in for S3, and for a metadata service that must not be asked."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    os.mkdir("b")
    np.save("b/in.npy", X)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    for name in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        monkeypatch.setenv(name, web.url)
    assert "AWS_NO_SIGN_REQUEST" in run("peaks s3://b/in.npy", 1).err
    assert not web.requests
    Path("keys").write_text(f"[mine]\naws_access_key_id=from-file\naws_secret_access_key={SECRET}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
    monkeypatch.setenv("AWS_PROFILE", "mine")
    run("peaks s3://b/in.npy")
    assert signatures(web) == {"AWS4-HMAC-SHA256 Credential=from-fi"}
    web.requests.clear()
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    run("peaks s3://b/in.npy")
    assert signatures(web) == {""}
    monkeypatch.delenv("AWS_NO_SIGN_REQUEST")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "profile (absent) could not be found" in run("peaks s3://b/in.npy", 1).err


def test_a_bucket_is_followed_to_its_region(monkeypatch):
    with Server(".") as aws:
        aws.RequestHandlerClass = type(
            "Redirecting",
            (aws.RequestHandlerClass,),
            {"file": lambda *_: (301, {"x-amz-bucket-region": "us-west-2"}, b"")},
        )
        monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
        monkeypatch.setattr(clouds, "_USUAL_S3_ENDPOINT", re.compile(aws.url))
        url = clouds.Url.parse("s3://scenes/a.tif")
        assert clouds.settings(url, (("AWS_NO_SIGN_REQUEST", "YES"),))["region"] == "us-west-2"


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_reading_from_the_other_clouds(run, web, monkeypatch, scheme):
    """Their plain reads are the web server's. Listing and writing are not run."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", web.url)
    account = f"AccountName=me;AccountKey=ZHVtbXk=;BlobEndpoint={web.url}"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", account)
    os.renames("in.tif", "b/c/in.tif")
    assert run(f"peaks {scheme}://b/c/in.tif").out == run("peaks b/c/in.tif").out


def test_an_input_is_known_under_its_web_address(run, bucket, web):
    """Another file of the same name, on another server, is no reason to refuse."""
    run(f"pool in.tif {bucket.url}/d/a.zarr -k 2 --coords {bucket.url}/d/b.tif")
    before, gateway = bucket.names(), f"{bucket.server.url}/{bucket.url[5:]}"
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode()
    headers = {"Content-Type": "application/json"}
    urlopen(Request(f"{gateway}?policy", policy, headers, method="PUT")).close()
    for given, output in (
        *((f"{gateway}/d/{name}", name) for name in ("a.zarr", "b.tif")),
        (f"{gateway}/d/a.zarr/band_data", "a.zarr"),
        (f"{bucket.url}/d/./x/../b.tif", "b.tif"),
    ):
        assert (
            "is the input" in run(f"pool {given} {bucket.url}/d/{output} -k 2 --overwrite", 1).err
        )
    assert bucket.names() == before
    save("b.tif", X, **UTM)
    run(f"pool {web.url}/b.tif {bucket.url}/d/b.tif -k 2 --overwrite")


def test_a_damaged_input_leaves_the_old_store(run, bucket):
    zarr.create_array("in.zarr", data=X, chunks=(200, 250))
    run(line := f"pool in.zarr {bucket.url}/a.zarr -k 2 --overwrite")
    before = {name: bucket.store.head(name) for name in bucket.names()}
    Path("in.zarr/c/2/1").write_bytes(b"damaged")
    run(line, 1)
    assert {name: bucket.store.head(name) for name in bucket.names()} == before


def test_the_output_of_a_failed_swap_can_be_copied_into_place(run, bucket):
    run(line := f"pool in.tif {bucket.url}/a.zarr -k 2 --overwrite")
    bucket.server.fault = lambda request: 403 if "x-amz-copy-source" in request.headers else None
    kept = run(line, 1).err.partition(" lies at ")[2].strip()
    bucket.server.fault = lambda request: None
    assert "a.zarr.maxpool-new/" in run(f"peaks {bucket.url}/a.zarr", 1).err
    run(f"pool {kept} {bucket.url}/a.zarr -k 1")
    assert run(f"peaks {kept}").out == run(f"peaks {bucket.url}/a.zarr").out


def test_a_world_file_goes_with_its_raster_unless_another_may_need_it(run, bucket):
    for key in ("a.tif", "a.tfw", "a.tif.OVR", "b.tif", "b.tiff", "b.tfw"):
        bucket.store.put(key, b"old")
    for name in "ab":
        run(f"pool in.tif {bucket.url}/{name}.tif -k 2 --overwrite")
    assert bucket.names() == ["a.tif", "b.tfw", "b.tif", "b.tiff"]


def test_placeholders_of_folders_on_google_cloud(run, fast_bucket, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", fast_bucket.url)
    placeholders = dict.fromkeys(("a.zarr/", "a.zarr/band_data/", "a.zarr/band_data/c/"), b"")
    fast_bucket.objects.update(placeholders)
    for window in (2, 4):
        run(f"pool in.tif gs://b/a.zarr -k {window} --overwrite")
    run("pool in.tif a.zarr -k 4")
    assert sorted(key[7:] for key in fast_bucket.objects.keys() - placeholders) == files_in(
        "a.zarr"
    )
