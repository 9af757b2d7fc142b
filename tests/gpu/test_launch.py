"""The launch code against the stand-in driver: arguments, streams, contexts and failures."""

import ctypes
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import maxpool
from maxpool import ndimage
from maxpool.cli import info
from maxpool.engine.gpu import dims, driver
from maxpool.engine.gpu.kernels import patches

CELLS = np.arange(64, dtype=np.float32).reshape(8, 8)
POOLED = CELLS[1::2, 1::2]


def test_a_launch_has_the_arrays_own_addresses(cupy, stand_in):
    x = cupy.place(CELLS)
    found = maxpool.argmax_pool(x, 2)
    arrays = x.data.ptr, 0, found.values.data.ptr, found.indices.data.ptr, 0, 0
    assert tuple(stand_in.last_parameters[:6]) == arrays
    assert (stand_in.loads, stand_in.launches) == (1, 1)


def test_other_sizes_share_a_kernel(cupy, stand_in):
    for side in (64, 128, 192):
        maxpool.max_pool(cupy.place(np.ones((side, side), np.float32)), 2)
    assert (stand_in.loads, stand_in.launches) == (1, 3)


def test_each_call_takes_the_current_stream_of_the_arrays_device(cupy, stand_in):
    for device, stream in (0, 0), (1, 1 << 40), (0, 5), (1, 6):
        with cupy.cuda.Device(device):
            x = cupy.place(CELLS)
        cupy.streams[device] = stream
        pooled = maxpool.max_pool(x, 2)
        assert (stand_in.last_device, stand_in.last_stream) == (device, stream)
        assert pooled.device.id == device
        np.testing.assert_array_equal(cupy.fetch(pooled), POOLED)
    assert stand_in.loads == 2


def test_the_threads_context_is_left_as_it_was(cupy, stand_in):
    x, library = cupy.place(CELLS), stand_in.library
    maxpool.max_pool(x, 2)
    assert library.context_depth() == 0
    for number in (0, 1):
        with driver.device(number)._current():
            before = driver._ask(ctypes.c_void_p, "cuCtxGetCurrent")
            maxpool.max_pool(x, 2)
            assert driver._ask(ctypes.c_void_p, "cuCtxGetCurrent") == before
            assert (library.context_depth(), stand_in.last_device) == (1, 0)


def test_threads_with_no_context_share_a_prepared_call(cupy, stand_in):
    inputs = [cupy.place(CELLS + n) for n in range(200)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda x: maxpool.max_pool(x, 2), inputs))
    for n, pooled in enumerate(results):
        np.testing.assert_array_equal(cupy.fetch(pooled), POOLED + n)
    assert stand_in.loads == 1


def test_a_first_call_may_come_while_a_graph_is_captured(cupy, stand_in):
    stand_in.capturing = 1
    np.testing.assert_array_equal(cupy.fetch(maxpool.max_pool(cupy.place(CELLS), 2)), POOLED)
    assert stand_in.library.thread_capture_mode() == 0


def test_a_captured_cupy_graph_keeps_all_that_it_writes(cupy, monkeypatch):
    x, made, empty = cupy.place(np.ones((600, 600), np.float32)), [], cupy.empty
    out, found = empty((1, 1), np.float32), maxpool.argmax_pool(x, 2)

    def watched(*arguments):
        array = empty(*arguments)
        made.append(weakref.ref(array.base))
        return array

    monkeypatch.setattr(cupy, "empty", watched)
    for cupy.capturing in (False, True):
        made.clear()
        maxpool.max_pool(x, 600, out=out)
        assert [array() is not None for array in made] == [cupy.capturing] * 2
    with pytest.raises(RuntimeError, match="while a CuPy graph is captured"):
        _ = found.coords


CHECKED = {"cuInit", "cuGetErrorName", "cuDriverGetVersion", "cuDeviceGetCount"}  # elsewhere


@pytest.mark.parametrize("name", sorted(set(driver._PROTOTYPES) - CHECKED))
def test_every_status_is_checked_and_the_next_call_works(cupy, stand_in, name):
    x, stand_in.failing, stand_in.failure = cupy.place(CELLS), name.encode(), 218
    with pytest.raises(RuntimeError, match=f"GPU: {name} failed with CUDA_ERROR_INVALID_PTX"):
        maxpool.max_pool(x, 2)
    stand_in.failing = b""
    if name == "cuCtxPopCurrent_v2":
        driver._ask(ctypes.c_void_p, name)
    assert stand_in.library.context_depth() == stand_in.library.thread_capture_mode() == 0
    np.testing.assert_array_equal(cupy.fetch(maxpool.max_pool(x, 2)), POOLED)


def gpu_line():
    lines = CliRunner().invoke(info.command).output.splitlines()
    return next(line for line in lines if line.startswith("GPU:"))


def test_info_names_the_gpus(stand_in):
    assert "Stand-in 0 (compute capability 9.0), Stand-in 1" in gpu_line()
    assert gpu_line().endswith("CUDA 12.8")


@pytest.mark.parametrize(
    ("lack", "reason"),
    [
        ("driver", "driver is missing"),
        ("device", "cuInit failed with CUDA_ERROR_NO_DEVICE"),
        ("capability", "compute capability 6.0, below 7.5"),
    ],
)
def test_the_reason_for_no_gpu_is_given(cupy, stand_in, monkeypatch, lack, reason):
    if lack == "driver":
        monkeypatch.setattr(driver, "LIBRARY", "no such library")
    stand_in.device_count, stand_in.major = int(lack != "device"), 6
    assert reason in gpu_line()
    with pytest.raises(RuntimeError, match=reason):
        maxpool.max_pool(cupy.place(CELLS), 2)


def test_the_stand_in_notices_a_false_alignment(cupy, monkeypatch):
    offer = patches.offer
    monkeypatch.setattr(patches, "offer", lambda step, _: offer(step, [dims.VECTOR_BYTES] * 3))
    x = cupy.place(np.ones(68, np.float32))[1:65].reshape(8, 8)
    with pytest.raises(RuntimeError, match="MISALIGNED"):
        maxpool.max_pool(x, 2)


def test_more_than_2_to_the_31_cells(cupy, stand_in):
    """One cell, repeated by strides of 0, stands for them all."""
    one = cupy.place(np.ones((1, 1), np.int8))
    x = np.broadcast_to(one, (1 << 17, 1 << 17), subok=True)
    found = maxpool.argmax_pool(x, 2, 1 << 16)
    assert cupy.fetch(found.indices).tolist() == [[0, 1 << 16], [1 << 33, (1 << 33) + (1 << 16)]]


@pytest.mark.parametrize(
    "call",
    [
        maxpool.local_peaks,
        lambda x: maxpool.max_unpool(x, x, (8, 8)),
        lambda x: maxpool.max_unpool(CELLS, x, (8, 8)),
        lambda x: maxpool.pooled_sum(x, 2),
        lambda x: maxpool.max_pool_with_argmax(x, 2, 2),
        lambda x: ndimage.maximum_filter(x, 3),
        lambda x: ndimage.minimum_filter1d(x, 3),
    ],
)
def test_other_functions_say_that_they_need_the_host(cupy, call):
    with pytest.raises(TypeError, match="is on a CUDA device"):
        call(cupy.place(CELLS.astype(int)))


@pytest.mark.parametrize("axes", [(0, 2), (0, 1, 2, 3)])
def test_other_axes_are_refused(cupy, axes):
    with pytest.raises(ValueError, match="one to three adjacent axes"):
        maxpool.max_pool(cupy.place(np.ones((4, 4, 4, 4))), 2, axes=axes)


def test_a_wrong_out_is_refused(cupy):
    x = cupy.place(CELLS)
    with pytest.raises(TypeError, match=r"out is a numpy\.ndarray"):
        maxpool.max_pool(x, 2, out=POOLED.copy())
    with pytest.raises(ValueError, match=r"shape \(4, 4\)"):
        maxpool.max_pool(x, 2, out=x)
