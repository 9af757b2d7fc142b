"""The command as a process: help, exit status, and failures that come from outside."""

import os
import signal
import subprocess
import sys
import warnings
from contextlib import suppress

import click
import pytest

import maxpool
from maxpool import cli
from maxpool.cli import errors, options
from maxpool.extras import MissingExtraError

PROGRAM = [sys.executable, "-m", "maxpool"]
GRID = b"300 1\n" + (b"1.5 " * 300 + b"\n") * 300  # its result overfills a pipe
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices and limits")


def start(*args, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PROGRAM, *args], **pipes | options)


def test_version_and_help(run):
    assert run("--version") == (0, f"maxpool {maxpool.__version__}\n", "")
    status, out, _ = run("--help")
    assert status == 0
    assert all(f"\n  {name} " in out for name in ("sum", "grid", "argmax", "pool", "info"))


@pytest.mark.parametrize("args", ["nope", "errors", "grid --nope", "grid a b", "argmax -k 2y2"])
def test_bad_usage(run, args):
    status, out, err = run(args)
    assert (status, out, err.count("Error:")) == (2, "", 1)


def test_unreadable_input(run, tmp_path):
    for path in (tmp_path / "absent.txt", tmp_path):
        status, out, err = run(["grid", str(path)])
        assert (status, out) == (1, "")
        assert err.startswith(f"Error: {path}: ")


def test_quiet_goes_before_or_after_the_command_and_keeps_errors(run):
    assert "header" in run("argmax -k 1", "a\n1").err
    assert run("-q argmax -k 1", "a\n1").err == run("argmax -q -k 1", "a\n1").err == ""
    assert "empty" in run("grid -q").err


def test_sizes():
    size = options.Size()
    assert [size(text) for text in ("8", "8x4", "8X4", "2×3×4")] == [8, (8, 4), (8, 4), (2, 3, 4)]
    assert options.Size(least=0)("0x1") == (0, 1)
    for text in ("", "0", "-1", "8x", "8x0", "1.5", "8,4", "1_0"):
        with pytest.raises(click.BadParameter):
            size(text)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("bad"), "bad"),
        (MissingExtraError("install it"), "install it"),
        (MemoryError(), "not enough memory"),
        (OSError(28, "No space left", "out.tif"), "out.tif: No space left"),
        (KeyError("band"), "KeyError: 'band'"),
        (KeyboardInterrupt(), "interrupted"),
    ],
)
def test_every_failure_is_one_message(capsys, error, message):
    def fail():
        raise error

    assert errors.exit_status(fail) == 1
    assert capsys.readouterr().err == f"Error: {message}\n"


@pytest.mark.filterwarnings("always")
def test_warnings_become_notes_once(run, capsys):
    def warn():
        for category in (RuntimeWarning, RuntimeWarning, UserWarning):
            warnings.warn("careful", category, stacklevel=1)
        warnings.warn("for programmers", DeprecationWarning, stacklevel=1)

    run("--version")  # clears an earlier -q
    assert errors.exit_status(warn) == 0
    assert capsys.readouterr().err == "Note: careful\n"


def test_grid_loads_no_compiler_and_no_extra():
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "grid"]
    environment = os.environ | {"MAXPOOL_BACKEND": "auto"}
    done = subprocess.run(command, input=GRID, capture_output=True, check=True, env=environment)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"llvmlite", "rasterio", "dask", "torch"}


def test_brackets_in_a_name_are_no_pattern(tmp_path):
    for name, text in {"s[1].csv": "7", "s1.csv": "8", "out1.csv": "9"}.items():
        (tmp_path / name).write_text(text)
    with start("pool", "s[1].csv", "out[1].csv", "-k1", "--overwrite", cwd=tmp_path) as process:
        process.communicate()
    assert [(tmp_path / name).read_text() for name in ("out[1].csv", "out1.csv")] == ["7\n", "9"]


def test_the_wildcards_that_a_windows_shell_leaves_to_the_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("s[1]b.tif", "s[1]a.tif", "s1a.tif"):
        (tmp_path / name).touch()
    assert cli._expanded("s[1]*.tif") == cli._expanded("s[1]?.tif") == ["s[1]a.tif", "s[1]b.tif"]
    for word in ("s[1]a.tif", "*.png", "%PATH%", "~s.tif"):
        assert cli._expanded(word) == [word]


def test_closed_pipe_ends_quietly():
    with start("grid") as process:
        process.stdout.close()
        process.stdout = None  # or `communicate` would try to read it on Windows
        _, err = process.communicate(GRID)
    assert (process.returncode, err) == (1, b"")


@linux_only
@pytest.mark.parametrize("content", [b"1 1\n1\n", GRID], ids=["buffered", "large"])
def test_full_disk(content):
    with open("/dev/full", "wb") as full, start("grid", stdout=full) as process:
        _, err = process.communicate(content)
    assert (process.returncode, err) == (1, b"Error: No space left on device\n")


@linux_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_interrupt(name):
    with start("grid", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        process.stdin.write(GRID)  # returns only once the command is reading
        process.stdin.flush()
        process.send_signal(getattr(signal, name))
        out, err = process.communicate()
    assert (process.returncode, out, err.strip()) == (1, b"", b"Error: interrupted")


@linux_only
@pytest.mark.parametrize(
    ("piece", "message"),
    [(b"1 ", b"characters"), (b"1\n", b"lines"), (b"1.5 " * 1000 + b"\n", b"not enough memory")],
    ids=["line", "lines", "rows"],
)
def test_endless_input_under_a_memory_cap(piece, message):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    with start("grid", preexec_fn=cap, env=environment, bufsize=0) as process:
        with suppress(BrokenPipeError):
            for _ in range(1000):
                process.stdin.write(piece * ((1 << 20) // len(piece)))
        _, err = process.communicate()
    assert (process.returncode, err.count(b"\n")) == (1, 1)
    assert message in err
