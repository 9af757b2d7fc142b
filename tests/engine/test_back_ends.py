"""Which back end serves a call, for which processor, and on how many threads."""

import os
import platform
import sys

import numpy as np
import pytest

import maxpool
from maxpool.engine import caches
from maxpool.engine.llvm import compiler

LARGE = np.zeros((1000, 1000), np.float32)

# Each of these leaves a process in which nothing can be compiled or run.
NO_JIT = {
    "the kernel forbids it": """
        import ctypes
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1  # as systemd's MemoryDenyWriteExecute does
        options = map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))
        if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_MDWE, *options):
            print("unsupported")
            sys.exit()
    """,
    "LLVM's check fails": """
        import llvmlite.binding
        def refuse():
            raise PermissionError("no executable memory")
        llvmlite.binding.check_jit_execution = refuse
    """,
    "llvmlite does not load": """
        sys.modules["llvmlite"] = None
    """,
}


@pytest.mark.parametrize(
    "call",
    [
        lambda: maxpool.max_pool(LARGE, 2),
        lambda: maxpool.max_pool(LARGE.astype(">i2")[:, ::2], 3, padding=5),
        lambda: maxpool.max_pool(np.ma.MaskedArray(LARGE, LARGE > 0), 2),
        lambda: maxpool.argmax_pool(LARGE.T, 3, 2, padding="same", nodata=-1),
        lambda: maxpool.adaptive_max_pool(LARGE, 1),
        lambda: maxpool.adaptive_argmax_pool(LARGE, 7),
        lambda: maxpool.local_peaks(LARGE),
    ],
)
def test_a_large_call_runs_compiled_at_once(numpy_calls, call):
    call()
    assert not numpy_calls


def test_a_small_call_is_compiled_only_when_it_is_repeated(fresh_python):
    script = """
        x = np.arange(64).reshape(8, 8)
        for calls in (1, 5000):
            for _ in range(calls):
                assert maxpool.max_pool(x, 4).tolist() == [[27, 31], [59, 63]]
            print("llvmlite" in sys.modules)
    """
    assert fresh_python(script).split() == ["False", "True"]


def test_the_setting_overrides_the_size(monkeypatch, numpy_calls):
    for name in ("native", "numpy"):
        monkeypatch.setenv("MAXPOOL_BACKEND", name)
        maxpool.max_pool([1, 2], 2)
        maxpool.max_pool(LARGE, 2)
    assert numpy_calls == [(2,), LARGE.shape]


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs x86-64")
def test_code_is_compiled_for_the_processor_that_is_named(monkeypatch):
    listings, lower = [], compiler.lower

    def spy(module, machine):
        listings.append(lower(module, machine, assembly=True))
        return lower(module, machine)

    monkeypatch.setattr(compiler, "lower", spy)
    monkeypatch.setenv("MAXPOOL_CPU", "core2")  # which no other test has compiled for
    maxpool.max_pool(LARGE, 2, threads=1)
    assert b"maxps" in b"".join(listings)
    assert b"vmaxps" not in b"".join(listings)


@pytest.mark.parametrize("cause", NO_JIT)
def test_numpy_takes_over_with_one_warning_where_nothing_can_be_compiled(fresh_python, cause):
    script = """
        import os, warnings
        x = np.arange(10**6).reshape(1000, 1000)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for k in (2, 2, 5):
                assert (maxpool.max_pool(x, k) == x[k - 1 :: k, k - 1 :: k]).all()
                assert (maxpool.argmax_pool(x, k).indices == x[k - 1 :: k, k - 1 :: k]).all()
        os.environ["MAXPOOL_BACKEND"] = "native"
        try:
            maxpool.max_pool(x, 2)
        except (ImportError, OSError):
            print(*(warning.message for warning in caught), sep="\\n")
    """
    printed = fresh_python(NO_JIT[cause] + script)
    if printed == "unsupported":
        pytest.skip("only Linux 6.3 and later let a process give up executable memory")
    (warning,) = printed.splitlines()
    assert "uses NumPy, which is slower" in warning


def test_numpy_takes_over_when_too_many_kernels_are_loaded(monkeypatch, numpy_calls):
    maxpool.max_pool(LARGE, 2)
    monkeypatch.setattr(caches, "MOST_CODE", 1)
    with pytest.warns(RuntimeWarning, match="kernels are loaded already"):
        assert maxpool.max_pool(LARGE.view("u4"), (5, 4), 3, dilation=7, nodata=1).max() == 0
    maxpool.max_pool(LARGE, 2)
    assert len(numpy_calls) == 1


@pytest.mark.parametrize(
    ("settings", "argument", "count"),
    [
        ({"OMP_NUM_THREADS": "3,2"}, None, 3),
        ({"OMP_NUM_THREADS": "3", "MAXPOOL_NUM_THREADS": "4"}, None, 4),
        ({"MAXPOOL_NUM_THREADS": "4"}, 1, 1),
    ],
)
def test_how_many_threads_work(fresh_python, settings, argument, count):
    script = f"""
        import threading
        maxpool.max_pool(np.zeros((2000, 2000)), 2, threads={argument})
        print(threading.active_count())
    """
    assert int(fresh_python(script, **settings)) == count


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
@pytest.mark.parametrize("most", [1, 2])
def test_by_default_one_thread_for_each_core_that_may_be_used(fresh_python, most):
    cores = sorted(os.sched_getaffinity(0))[:most]
    script = f"""
        import os, threading
        os.sched_setaffinity(0, {cores})
        maxpool.max_pool(np.zeros((2000, 2000)), 2)
        print(threading.active_count())
    """
    assert int(fresh_python(script)) == len(cores)
