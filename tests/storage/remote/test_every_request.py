"""In a bucket, a run that fails, is killed or meets a rival at any request loses no output."""

import itertools
import json
import threading

import pytest

from maxpool.storage.files import UNFINISHED
from maxpool.storage.publishing import Outputs
from maxpool.storage.remote import claims, transfers

JOBS = {"file": ["a.npy"], "store": ["a.zarr"], "both": ["a.npy", "b.zarr"]}


@pytest.fixture(autouse=True)
def quick_claims(fast_bucket, monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 60)
    monkeypatch.setattr(claims, "TRUST_SECONDS", 0.001)
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.001)


def publish(names, run, overwrite, before_the_end=lambda: None):
    with Outputs([], overwrite) as outputs:
        files = [outputs.stage(f"s3://b/{name}") for name in names if ".zarr" not in name]
        stores = [outputs.stage_store(f"s3://b/{n}") for n in names if ".zarr" in n]
        for store in stores:
            store.path.mkdir()
            files.append(store.path / "zarr.json")
            store.begin().put(f"c/{run}", run.encode())
        for file in files:
            file.write_text(run)
        before_the_end()


def run_at(objects, name):
    """Return the run whose output opens at `name`, or None. An output that opens must be whole."""
    if (content := objects.get(name, objects.get(f"{name}/zarr.json"))) is None:
        return None
    chunks = [key for key in objects if key.startswith(f"{name}/c/")]
    assert ".zarr" not in name or chunks == [f"{name}/c/{content.decode()}"]
    return content.decode()


def error_of(*arguments):
    try:
        return publish(*arguments) or ""
    except OSError as error:
        return str(error)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("event", "job"),
    [*itertools.product(["refusal", "kill", "rival"], JOBS), ("lost reply", "both")],
)
def test_at_every_request(fast_bucket, monkeypatch, job, overwrite, event):
    """For the bucket, a killed run is one whose requests all fail from some point on."""
    names, objects = JOBS[job], fast_bucket.objects
    # The permit's own checks are left out, so that the number of requests does not vary.
    monkeypatch.setattr(claims.Permit, "check", lambda _: None)
    if overwrite:
        publish(names, "old", False)
    before = dict(objects)
    for at in itertools.count():
        errors = {}

        def fault(request, at=at, errors=errors):
            if event == "rival" and request.number == at:
                errors["rival"] = error_of(names, "rival", overwrite)
            elif request.number == at or (event == "kill" and request.number > at):
                return "lose" if event == "lost reply" else 403

        objects.clear()
        objects.update(before)
        fast_bucket.requests, fast_bucket.fault = [], fault
        errors["new"] = error = error_of(names, "new", overwrite)
        fast_bucket.fault = lambda request: None
        if len(fast_bucket.requests) <= at:
            break
        found = [run_at(objects, name) for name in names]
        winners = [run for run, said in errors.items() if not said]
        assert len(set(found) - {None}) <= 1, (at, found)
        if event in ("lost reply", "rival"):
            assert len(winners) == 1 or (overwrite and winners), (at, errors)
        if winners:
            assert set(found) in [{run} for run in winners], (at, errors)
        elif overwrite and not all(found):
            places = error.partition(" lies at ")[2].replace("s3://b/", "").split(" and ")
            assert [run_at(objects, place) for place in places] == ["new"] * len(names), (at, error)
        publish(names, "again", overwrite or all(found))
        assert [run_at(objects, name) for name in names] == ["again"] * len(names)
        assert not [key for key in objects if "maxpool" in key], at
    assert at > 4


def test_a_rival_on_another_machine_sees_the_claim_renewed(fast_bucket, monkeypatch):
    monkeypatch.setattr("maxpool.storage.scratch.is_running", lambda _: None)
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 0.02)
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 5)
    errors = []
    publish(["a.zarr"], "new", False, lambda: errors.append(error_of(["a.zarr"], "rival", True)))
    assert errors == ["cannot write s3://b/a.zarr: another run is writing it"]
    assert run_at(fast_bucket.objects, "a.zarr") == "new"


def test_a_silent_run_loses_its_claim_and_harms_nothing(fast_bucket, monkeypatch):
    monkeypatch.setattr("maxpool.storage.scratch.is_running", lambda _: None)
    error = error_of(["a.zarr"], "new", False, lambda: publish(["a.zarr"], "rival", False))
    assert "another run has taken it over" in error
    assert fast_bucket.objects == {"a.zarr/zarr.json": b"rival", "a.zarr/c/rival": b"rival"}


def test_an_old_claim_gives_no_right_to_a_later_file(fast_bucket):
    claim = json.dumps({"run": "killed", "new": 5.0}).encode()
    fast_bucket.objects.update({"a.npy": b"mine", f"a.npy{UNFINISHED}": claim})
    for _ in range(2):
        assert "exists" in error_of(["a.npy"], "new", False)
    assert fast_bucket.objects["a.npy"] == b"mine"


def test_a_role_that_may_neither_list_nor_delete(fast_bucket):
    def refuse(request):
        is_absent = request.path[3:] not in fast_bucket.objects
        return 403 if request.method == "POST" or (request.method != "PUT" and is_absent) else None

    fast_bucket.fault = refuse
    publish(["a.npy"], "old", False)
    assert "exists" in error_of(["a.npy"], "new", False)
    publish(["a.npy"], "new", True)
    assert fast_bucket.objects["a.npy"] == b"new"


def test_of_two_large_uploads_one_succeeds(bucket, monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 5 << 20)
    errors, once = [], threading.Lock()

    def write(byte):
        with Outputs([], False) as outputs:
            outputs.stage(f"{bucket.url}/a.npy").write_bytes(byte * (6 << 20))

    def rival(request):
        if request.method == "POST" and "uploadId" in request.query and once.acquire(False):
            with pytest.raises(OSError, match="another run is writing it") as caught:
                write(b"2")
            errors.append(caught)

    bucket.server.fault = rival
    write(b"1")
    assert errors
    assert bucket.names() == ["a.npy"]
    assert bytes(bucket.store.get("a.npy").bytes())[-1:] == b"1"
