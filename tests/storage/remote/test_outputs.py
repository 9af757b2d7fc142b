"""An output in a bucket is whole or does not open, and replaces nothing but itself."""

import filecmp
import os
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from rasters import UTM, noise, save
from servers import SECRET, Server, every_seventh

from maxpool import scenes
from maxpool.storage.remote import clouds, transfers
from maxpool.storage.remote.uploads import MARKER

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
    assert puts[0] == MARKER
    for at, key in enumerate(puts):
        folder, name = os.path.split(key)
        if name in ("zarr.json", ".zarray", ".zgroup"):
            later = [other for other in puts[at + 1 :] if other.startswith(folder and f"{folder}/")]
            assert set(later) <= {os.path.join(folder, ".zmetadata")}


def test_the_remains_of_a_killed_run_need_no_overwrite(run, bucket):
    for key in (MARKER, "band_data/c/9/9", "band_data/zarr.json"):
        bucket.store.put(f"a.zarr/{key}", b"old")
    run(f"pool in.tif {bucket.url}/a.zarr -k 2")
    run("pool in.tif a.zarr -k 2")
    assert files_in(bucket.download() / "a.zarr") == files_in("a.zarr")


def test_a_run_gives_way_to_a_later_one(run, bucket):
    def take_over(request):
        if request.method == "PUT" and MARKER not in request.path:
            bucket.store.put(f"a.zarr/{MARKER}", b"another")

    bucket.server.fault = take_over
    assert "another run" in run(f"pool in.tif {bucket.url}/a.zarr -k 2", 1).err
    assert f"a.zarr/{MARKER}" in bucket.names()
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
