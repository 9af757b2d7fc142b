"""Generate the entry point of a pooling kernel, using the algorithms that its `Spec` selects."""

from __future__ import annotations

from ...llvm.vector import INT, Module, maximum, minimum
from ...order import order_for
from ..runtime import signature
from ..spec import Sizes, Spec
from . import Kernel
from .windows import tile_at


def define(
    module: Module, name: str, spec: Spec, private: bool = False, known: Sizes | None = None
) -> None:
    """Emit the pooling kernel that `spec` describes, as the function `name`.

    Fields of `known` that are ints are compiled in as constants, and not read at run time.
    """
    with module.function(name, signature.PARAMETERS, private=private) as k:
        pointers, first, stop = signature.arguments(k)
        fields = [(pointers.sizes + 8 * i).load(INT) for i in range(Sizes.count(spec))]
        for i, field in enumerate(known.flat() if known else ()):
            fields[i] = k.value(field) if isinstance(field, int) else fields[i]
        sizes = Sizes.from_flat(fields)
        order = order_for(k, spec.cells, spec.traits, sizes.nodata)
        aligned = pointers.scratch + (0 - pointers.scratch.view(INT) & 63)
        kernel = Kernel(k, spec, sizes, order, pointers._replace(scratch=aligned))
        with k.do_range(first // sizes.rows, (stop - 1) // sizes.rows + 1) as number:
            done = number * sizes.rows
            rows = maximum(first - done, 0), minimum(stop - done, sizes.rows)
            spec.vertical.fold(kernel, tile_at(kernel, number), *rows)


def define_both(module: Module, name: str, spec: Spec) -> None:
    """Emit a kernel that finds minima and then maxima, in chunks small enough to stay cached.

    The kernel reads three extra int64s after its usual `Sizes`. The first is the number of loop
    iterations in a chunk. The other two are the byte offsets at which the maxima start in the
    output of values and in the output of positions, since the minima come first in both.
    """
    define(module, f"{name}.min", spec._replace(cells=spec.cells._replace(minimum=True)), True)
    define(module, f"{name}.max", spec, True)
    with module.function(name, signature.PARAMETERS) as k:
        lows, first, stop = signature.arguments(k)
        units, values, positions = (
            (lows.sizes + 8 * (Sizes.count(spec) + i)).load(INT) for i in range(3)
        )
        highs = lows._replace(values=lows.values + values, positions=lows.positions + positions)
        with k.do_range(first, stop, units) as start:
            k.call(f"{name}.min", None, *lows, start, minimum(start + units, stop))
            k.call(f"{name}.max", None, *highs, start, minimum(start + units, stop))
