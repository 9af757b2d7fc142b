"""Threads, forks and Ctrl-C, each in a process of its own, since a fault is a crash or a hang."""

import os

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# The cells rise, so each window's winner is its last cell, and its value is its index.
SET_UP = """
        import os, signal, threading
        from concurrent.futures import ThreadPoolExecutor

        def check(k, dtype="float32"):
            x = np.arange(600 * 720, dtype=dtype).reshape(600, 720)
            for got in (maxpool.max_pool(x, k, threads=3), *maxpool.argmax_pool(x, k, threads=3)):
                assert np.array_equal(got, x[k - 1 :: k, k - 1 :: k])
            return True

        def in_a_child(work):
            if pid := os.fork():
                return os.waitpid(pid, 0)[1] == 0
            signal.alarm(60)  # so that a hung child does not outlive the test
            try:
                os._exit(not work())
            finally:
                os._exit(1)
"""


def test_many_threads_compile_and_pool_at_once(fresh_python):
    script = """
        together = threading.Barrier(12)

        def caller(number):
            together.wait()
            return sum(check(2 + (number + iteration) % 3) for iteration in range(20))

        sys.setswitchinterval(1e-5)
        print(sum(ThreadPoolExecutor(12).map(caller, range(12))))
    """
    assert fresh_python(SET_UP + script) == "240"


@needs_fork
def test_a_child_forked_after_use_has_threads_of_its_own(fresh_python):
    script = """
        check(2)
        print(in_a_child(lambda: check(2) and check(3) and threading.active_count() == 3), check(2))
    """
    assert fresh_python(SET_UP + script) == "True True"


@needs_fork
def test_a_fork_while_another_thread_compiles_and_pools(fresh_python):
    script = """
        done = threading.Event()

        def keep_busy():
            while not done.is_set():
                for dtype in ("int32", "float64", "int64", "uint32"):
                    for k in (2, 3, 4, 5):
                        done.is_set() or check(k, dtype)

        check(2)
        busy = ThreadPoolExecutor(1).submit(keep_busy)
        print(sum(in_a_child(lambda: check(2) and check(3)) for _ in range(6)))
        done.set()
        busy.result()
    """
    assert fresh_python(SET_UP + script) == "6"


@needs_fork
@pytest.mark.parametrize("module", ["llvmlite.binding.ffi", "maxpool.engine.cpu.runtime.threads"])
def test_a_fork_while_another_thread_imports_for_its_first_call(fresh_python, module):
    script = f"""
        import time
        importing, parent = threading.Event(), os.getpid()

        class Slow:
            def find_spec(self, name, *_):
                if name == {module!r} and os.getpid() == parent:
                    importing.set()
                    time.sleep(0.3)

        sys.meta_path.insert(0, Slow())
        first = ThreadPoolExecutor(1).submit(check, 2)
        importing.wait()
        print(in_a_child(lambda: check(3)), first.result())
    """
    assert fresh_python(SET_UP + script) == "True True"


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_long_call_and_nothing_writes_after_it(fresh_python, threads):
    script = f"""
        import time
        x = np.broadcast_to(np.ones(1 << 16, np.uint8), (1 << 25, 1 << 16))  # two terabytes
        out = np.zeros((1 << 15, 1 << 10), np.uint8)

        def interrupt_once_it_has_begun():
            while not out[0, 0]:
                time.sleep(0.001)
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt_once_it_has_begun, daemon=True).start()
        try:
            maxpool.max_pool(x, (1024, 64), out=out, threads={threads})
        except KeyboardInterrupt:
            cut_short = out.mean() < 0.5
            out[...] = 0
            print(cut_short, check(2), out.any())
    """
    assert fresh_python(SET_UP + script) == "True True False"


def test_python_exits_cleanly_while_a_daemon_thread_pools(fresh_python):
    script = """
        def for_ever():
            while check(2):
                begun.set()

        begun = threading.Event()
        threading.Thread(target=for_ever, daemon=True).start()
        print(begun.wait(60))
    """
    assert fresh_python(SET_UP + script) == "True"


def test_the_caller_does_all_the_work_where_no_thread_may_start(fresh_python):
    script = """
        def refuse(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        print(check(2), check(2))
    """
    assert fresh_python(SET_UP + script) == "True True"
