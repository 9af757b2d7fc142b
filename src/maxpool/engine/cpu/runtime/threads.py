"""Divide the iterations of a kernel's parallel loop among threads.

The calling thread writes the job to a shared int64 array, the `board`, and starts working at once.
Workers that are awake join in. Each takes a thread index, its `seat`, which selects its scratch
memory. The caller never waits for a worker that has not started, and returns only when no worker is
still busy. All of that is one native call, so Ctrl-C cannot free an array while a worker uses it.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from .... import forking
from ...llvm import compiler
from ...llvm.targets import Target
from ...llvm.vector import INT, POINTER, Builder, Module, Value, Variable, minimum
from .signature import Pointers

MOST_THREADS = 256

# These fields describe a job. They are the first entries of the int64 array that the threads share,
# and `_define_lead`'s function takes them as arguments after that array's address.
_JOB = ("kernel", *Pointers._fields, "scratch_bytes", "first", "stop", "band", "threads")
# These are the indices of the control fields in the int64 array that the threads share. Counters
# that change often are spaced apart, so that they do not share a cache line.
_YIELD, _TAKEN, _SEATS, _WORKING, _AWAKE, _CLAIMS = 15, 16, 24, 25, 32, 40
_LINE = 8

# An idle worker polls for a new job this many times before it sleeps. That takes about 0.1 ms,
# enough to bridge the gap between calls in a Python loop. Waking a worker takes longer than many
# jobs do.
_POLLS = 300


def _slot(board: Value, number: Value | int) -> Value:
    return board + number * INT.bytes


def _yield_core(k: Builder, board: Value) -> None:
    k.call(_slot(board, _YIELD).load(POINTER), None)


def _run_band(
    k: Builder, job: dict[str, Value], seat: Value | int, first: Value, stop: Value
) -> None:
    addresses = Pointers(*(job[name] for name in Pointers._fields))
    addresses = addresses._replace(scratch=addresses.scratch + job["scratch_bytes"] * seat)
    k.call(job["kernel"].view(POINTER), None, *addresses, first, stop)


def _work(k: Builder, board: Value, seat: Value | int) -> None:
    """Emit a work-stealing loop for the thread with index `seat`.

    The job's iterations are divided into one contiguous share per thread. A thread claims chunks
    from its own share first, and then from the others. Separate shares keep threads from faulting
    in the same pages of a newly allocated output. `board` is the array that holds the shared job.
    """
    job = {name: _slot(board, i).load(INT) for i, name in enumerate(_JOB)}
    bands = (job["stop"] - job["first"] + job["band"] - 1) // job["band"]
    with k.do_range(0, job["threads"]) as iteration, k.repeat() as go_on_if:
        stretch = (iteration + seat) % job["threads"]
        claimed = _slot(board, _CLAIMS + stretch * _LINE).atomic("add", 1)
        band = stretch * bands // job["threads"] + claimed
        go_on_if(band < (stretch + 1) * bands // job["threads"])
        first = job["first"] + band * job["band"]
        _run_band(k, job, seat, first, minimum(first + job["band"], job["stop"]))


def _define_lead(module: Module, name: str) -> None:
    with module.function(name, [POINTER] + [INT] * len(_JOB)) as k:
        board, *fields = k.arguments
        job = dict(zip(_JOB, fields, strict=True))
        # Another caller is using the workers, so run the whole job on this thread.
        with k.when(_slot(board, _TAKEN).atomic("xchg", 1) > 0):
            _run_band(k, job, 0, job["first"], job["stop"])
            k.leave()
        for i, field in enumerate(fields):
            _slot(board, i).store(field)
        with k.do_range(0, job["threads"]) as stretch:
            _slot(board, _CLAIMS + stretch * _LINE).store(k.value(0))
        _slot(board, _SEATS).atomic("xchg", job["threads"] - 1)
        _work(k, board, 0)
        _slot(board, _SEATS).atomic("xchg", 0)
        with k.repeat() as go_on_if:
            go_on_if(_slot(board, _WORKING).atomic_load() > 0)
            _yield_core(k, board)
        _slot(board, _TAKEN).atomic("xchg", 0)


def _define_help(module: Module, name: str) -> None:
    with module.function(name, [POINTER]) as k:
        (board,) = k.arguments
        _slot(board, _AWAKE).atomic("add", 1)
        idle = Variable(k.value(0))
        with k.repeat() as go_on_if:
            with k.when(_slot(board, _SEATS).atomic_load() > 0):
                # A worker increments the count of busy workers before it claims a thread index.
                # Otherwise the caller could see a count of zero and return too early.
                _slot(board, _WORKING).atomic("add", 1)
                seat = _slot(board, _SEATS).atomic("add", -1)
                with k.when(seat > 0):
                    _work(k, board, seat)
                    idle.set(0)
                _slot(board, _WORKING).atomic("add", -1)
            idle.set(idle.get() + 1)
            go_on_if(idle.get() < _POLLS)
            _yield_core(k, board)
        _slot(board, _AWAKE).atomic("add", -1)


def _define_join(module: Module, name: str) -> None:
    """Emit the function that each OpenMP thread runs: it takes a thread index and starts work.

    The function's argument is the shared array that `_private_board` creates.
    """
    with module.function(name, [POINTER]) as k:
        (board,) = k.arguments
        seat = _slot(board, _SEATS).atomic("add", 1)
        with k.when(seat < _slot(board, _JOB.index("threads")).load(INT)):
            _work(k, board, seat)


def _private_board(job: tuple[int, ...]) -> ctypes.Array[ctypes.c_int64]:
    """Create the int64 array through which OpenMP threads share out one kernel's parallel loop.

    The array starts with the fields of `job`, which describe the kernel call. Zeroed counters
    follow, with which the threads take loop iterations.
    """
    return (ctypes.c_int64 * (_CLAIMS + job[-1] * _LINE))(*job)


class ThreadPool:
    """The worker threads, started on demand, and the shared table through which they get jobs."""

    def __init__(self, target: Target) -> None:
        self._board = (ctypes.c_int64 * (_CLAIMS + MOST_THREADS * _LINE))()
        self._address = ctypes.addressof(self._board)
        if sys.platform == "win32":
            yield_core = ctypes.windll.kernel32.SwitchToThread
        else:
            yield_core = ctypes.CDLL(None).sched_yield
        self._board[_YIELD] = ctypes.cast(yield_core, ctypes.c_void_p).value or 0
        # Compile the thread pool's code without optimisation. Every process has to compile it, and
        # it spends most of its time waiting.
        target = target._replace(effort=0)
        lead = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (1 + len(_JOB)))
        self._lead = lead(compiler.address_of("lead", target, _define_lead))
        help = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        self._help = help(compiler.address_of("help", target, _define_help))
        self._calls: SimpleQueue[None] = SimpleQueue()
        self._started = 0

    def run(self, *job: int) -> None:
        """Run a job on this thread and the workers until it is done. `_JOB` lists its fields."""
        wanted = job[-1] - 1
        while self._started < wanted:
            self._started += 1
            # If the system allows no more threads, the calling thread does their share.
            with suppress(RuntimeError):
                threading.Thread(target=self._serve, name="maxpool", daemon=True).start()
        for _ in range(wanted - self._board[_AWAKE] - self._calls.qsize()):
            self._calls.put(None)
        self._lead(self._address, *job)

    def _serve(self) -> None:
        while True:
            self._calls.get()
            self._help(self._address)


_pool: ThreadPool | None = None

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_pool=None))


def thread_pool(target: Target) -> ThreadPool:
    global _pool
    if _pool is None:
        _pool = ThreadPool(target)
    return _pool


class OpenMPTeam:
    """Runs kernels on the OpenMP threads of another library, such as PyTorch.

    Those threads busy-wait after each of that library's operations, so they would take cores away
    from a separate thread pool.
    """

    def __init__(self, library: str, size: int, target: Target) -> None:
        self._parallel = ctypes.CDLL(library).GOMP_parallel
        self._parallel.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2
        self._parallel.restype = None
        self._join = compiler.address_of("join", target, _define_join)
        self._size, self._target = size, target

    def run(self, *job: int) -> None:
        # A forked child has none of the OpenMP threads, and GNU OpenMP would wait for ever.
        if forking.in_child:
            thread_pool(self._target).run(*job)
        else:
            # Always start the full number of threads, because OpenMP would terminate the unused
            # ones and have to create them again.
            self._parallel(self._join, _private_board(job), self._size, 0)


def openmp_team(library: str, size: int, target: Target) -> OpenMPTeam | None:
    """Return a team of `size` threads from the OpenMP that `library` links to, or None if none."""
    try:
        return OpenMPTeam(library, size, target)
    except AttributeError:
        return None
