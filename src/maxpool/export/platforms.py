"""The processors and systems that object files can be exported for, and their target triples."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..engine.llvm.targets import Target


class _Architecture(NamedTuple):
    spellings: str
    baseline: str
    linux: str = "linux-gnu"
    bare_metal: str = "none-elf"


_ARCHITECTURES = {
    "x86_64": _Architecture("x86_64|amd64", "x86-64"),
    "aarch64": _Architecture("aarch64|arm64", "generic"),
    "armv7": _Architecture("armv7[al]?|arm", "generic", "linux-gnueabihf", "none-eabihf"),
    "riscv64": _Architecture("riscv64(gc)?", "generic-rv64"),
}
_SHORT_FORMS = {"linux": "linux-gnu", "none": "none-elf", "elf": "none-elf"}

TRIPLES = [
    f"{name}-{system}"
    for name, architecture in _ARCHITECTURES.items()
    for system in (architecture.linux, architecture.bare_metal)
]


def target_for(triple: str, cpu: str | None) -> Target:
    """Parse a target triple such as "aarch64-linux" into an ELF target to compile for.

    Without `cpu`, the target is the architecture's baseline processor.
    """
    from ..engine.llvm import targets  # Import late, since exporting C source does not need LLVM.

    spelt, _, system = triple.partition("-")
    system = re.sub(r"^(unknown|pc|none)-(?=linux|none|elf)", "", system).replace("-musl", "-gnu")
    system = _SHORT_FORMS.get(system, system)
    for name, (spellings, baseline, *systems) in _ARCHITECTURES.items():
        if re.fullmatch(spellings, spelt) and system in systems:
            return targets.named(f"{name}-unknown-{system}", baseline if cpu is None else cpu)
    raise ValueError(f"{triple!r} is not a supported target; give one of {', '.join(TRIPLES)}")
