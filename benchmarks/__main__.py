"""Run one suite of benchmarks, and print its Markdown tables."""

import argparse
import os
import sys
from importlib import import_module

# Each name is a module in `suites/`. Only the chosen one is imported, with the peers it needs.
SUITES = {
    "compare": "Array pooling, beside PyTorch, ONNX Runtime, OpenVINO, JAX, OpenCV and NumPy",
    "chart": "A picture of the results that `compare --save` wrote",
    "cliffs": "Unusual layouts and windows, beside the nearest plain call",
    "filters": "Maximum filters, coordinates and unpooling",
    "segments": "Segments, beside xarray, NumPy, PyTorch and JAX",
    "groups": "Groups, beside PyTorch, torch_scatter, JAX, numpy_groupies and SciPy",
    "sweep": "Random large calls, ranked by their time over the memory limit",
    "targets": "Large windows, nodata, start-up, small calls and scaling",
    "peak_search": "`local_peaks`, beside scikit-image",
    "detection": "How well `local_peaks` finds labelled ships and infrared targets",
    "files": "Jobs on compressed files, beside decoding alone, GDAL, CDO and xarray",
    "through_time": "`composite` with --every, --by and --mosaic",
    "areas": "`peaks` with a box or a mask",
    "zones": "`zones` beside GDAL and exactextract, and through a year",
    "text_tasks": "`maxpool grid` and the table reader, beside NumPy",
    "remote": "Jobs over HTTP and on S3, against servers on loopback",
    "scale_out": "Dask arrays, and a Zarr store on a cluster",
    "layers": "`maxpool.torch`, beside PyTorch's own layers",
    "enabled": "PyTorch's calls and whole models, with `maxpool.torch.enable()`",
    "gpu": "Pooling on an NVIDIA GPU, beside PyTorch, cuDNN, JAX and CuPy",
    "exported": "Exported kernels, beside the library and a plain C loop",
    "footprint": "The code size, scratch memory and stack of exported kernels",
    "downlink": "Bytes sent against peaks kept, beside averaging and JPEG 2000",
}


def main(arguments: list[str]) -> None:
    listing = "\n".join(f"  {name:14}{summary}" for name, summary in SUITES.items())
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=layout,
    )
    parser.add_argument(
        "suite", nargs="?", choices=SUITES, metavar="SUITE", help="add --help for its options"
    )
    name = parser.parse_args(arguments[:1]).suite
    if name is None:
        parser.print_help()
        return
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Users' commands start from cached bytecode.
    suite = import_module(f"benchmarks.suites.{name}")
    parser = argparse.ArgumentParser(
        f"{parser.prog} {name}", description=suite.__doc__, formatter_class=layout
    )
    suite.add_arguments(parser)
    suite.run(parser.parse_args(arguments[1:]))


if __name__ == "__main__":
    main(sys.argv[1:])
