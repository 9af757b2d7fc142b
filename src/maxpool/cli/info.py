"""`maxpool info`: describe a file, or this machine."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import click
import numpy as np

from .. import __version__, settings
from ..engine.gpu import driver
from ..extras import EXTRAS
from . import file_options, jobs, options
from .flags import with_flags


@click.command("info", short_help="Describe a file, or this machine.")
@click.argument("path", metavar="[FILE]", required=False)
@file_options.reading
@file_options.dates
@options.quiet
def command(path: str | None, **flags: Any) -> None:
    """Show how maxpool understands FILE, or without FILE, describe this machine.

    For a file, it shows the arrays, axes, units, packing (scale and offset), nodata value, dates,
    position, chunks and bands. No cells are read. For the machine, it shows maxpool's version, the
    processor, any GPU, the threads and the installed extras.

    \b
    Examples:
      maxpool info forecast.grib2
      maxpool info
      MAXPOOL_CPU=x86-64 maxpool info
    """
    if path is not None:
        click.echo(with_flags(jobs.run_job("info", "Reading", path, **flags)), nl=False)
        return
    facts = {"version": __version__, "back end": settings.backend(), **_compiler_facts()}
    facts["GPU"] = _gpus()
    facts["threads"] = str(settings.default_threads())
    found = [extra for extra, packages in EXTRAS.items() if all(map(find_spec, packages))]
    facts["extras found"] = ", ".join(found) or "none"
    facts["NumPy"] = np.__version__
    for name, fact in facts.items():
        click.echo(f"{name + ':':<14}{fact}")


def _compiler_facts() -> dict[str, str]:
    try:
        from ..engine.llvm import compiler, targets

        compiler.check_allowed()
    except (ImportError, OSError) as error:
        return {"compiler": f"unavailable, so NumPy does the work: {error}"}
    target = targets.runnable(settings.cpu())
    return {
        "compiler": compiler.version(),
        "processor": f"{target.cpu} ({target.triple})",
        "vector width": f"{target.vector_bytes * 8} bits",
    }


def _gpus() -> str:
    try:
        devices = [driver.device(number) for number in range(driver.device_count())]
        for device in devices:
            device.check_supported()
        named = ("{} (compute capability {}.{})".format(d.name, *d.capability) for d in devices)
        return f"{', '.join(named) or 'none'}; the driver is for CUDA {driver.version()}"
    except driver.DriverError as error:
        return f"none: {error}"
