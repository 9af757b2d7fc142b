"""Describe the processor to compile for, which is the host or one that the user names.

A name is checked in a child process first, since LLVM aborts on some unknown names.
"""

from __future__ import annotations

import re
import sys
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

# LLVM aborts the process on some processor names, so a child process tries a name first by running
# this script. The assembly that it prints for the sum of two long vectors shows which instructions
# the processor has.
_PROBE = """
import sys
sys.path.insert(0, sys.argv[3])
import llvmlite.binding as llvm
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(sys.argv[1]).create_target_machine(cpu=sys.argv[2])
print(machine.emit_assembly(llvm.parse_assembly('''
define void @f(ptr %p) "prefer-vector-width"="512" {
  %a = load <64 x i8>, ptr %p
  %b = add <64 x i8> %a, %a
  store <64 x i8> %b, ptr %p
  ret void
}''')))
"""
_EXAMPLES = {
    "x86_64": "x86-64, haswell or znver4",
    "armv7": "generic or cortex-a9",
    "riscv64": "generic-rv64, sifive-u54 or sifive-x280",
}
_RV64GC = "+m,+a,+f,+d,+c"  # the extensions that RISC-V toolchains assume by default


class Traits(NamedTuple):
    """The floating-point features of a processor that change a kernel's code."""

    native_nan: bool  # whether one instruction takes a maximum that propagates NaN
    native_half: bool  # whether one instruction converts between float16 and float32
    flushes_subnormals: bool = False  # whether vector instructions treat subnormals as zero
    compares_halves: bool = False  # whether one instruction compares float16s, as on a GPU


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int  # the width of a SIMD register, or 0 if the processor has none
    effort: int = 2  # LLVM's optimisation level, as in -O2

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def address_bits(self) -> int:
        return 32 if self.architecture == "armv7" else 64

    @property
    def traits(self) -> Traits:
        is_arm64 = self.architecture.startswith(("aarch64", "arm64"))
        # Every x86 processor with AVX2 also has F16C, which converts float16.
        has_f16c = self.architecture == "x86_64" and self.vector_bytes > 16
        has_f16c &= "-f16c" not in self.features
        return Traits(is_arm64, is_arm64 or has_f16c, self.architecture == "armv7")

    def machine(self, reloc: str = "default", codemodel: str = "jitdefault") -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        # Windows needs each new page of a large stack frame to be touched in turn. On x86-64, LLVM
        # does that inline only for "coreclr". For "msvc" and "gnu" it calls the C library.
        triple = re.sub(r"^(x86_64-\w+-windows)-(msvc|gnu)[\d.]*", r"\1-coreclr", self.triple)
        return llvm.Target.from_triple(triple).create_target_machine(
            self.cpu, self.features, opt=self.effort, reloc=reloc, codemodel=codemodel
        )


@cache
def named(triple: str, cpu: str) -> Target:
    """Return the target for a named processor, or raise ValueError if it does not suit `triple`."""
    target = Target(triple, cpu, "", 16)
    if target.architecture == "riscv64":
        return _riscv(target, _listing(target, triple))
    if target.architecture == "armv7":
        # The "armv7" triple always implies NEON, so test the processor with plain "arm".
        own = triple if cpu == "generic" else triple.replace("armv7", "arm")
        if not re.search(r"\.fpu\s+\S*neon", _listing(target, own)):
            raise _unfit(target, "has no NEON, which is needed")
        return target
    listing = _listing(target, triple)
    return target._replace(vector_bytes=64 if "zmm" in listing else 32 if "ymm" in listing else 16)


def _riscv(target: Target, listing: str) -> Target:
    extensions = re.findall(r"_([a-z]\w*?)\d+p\d+", listing.partition('"rv64')[2].split('"')[0])
    # A name such as "generic-rv64" implies no extensions, so assume the usual ones.
    if "m" not in extensions:
        target = target._replace(features=_RV64GC)
    elif "linux" in target.triple and "d" not in extensions:
        raise _unfit(target, "has no double-precision floats, which are needed")
    least_bits = [int(name[3:-1]) for name in extensions if name.startswith("zvl")]
    return target._replace(vector_bytes=min(max(least_bits) // 8, 64) if "v" in extensions else 0)


def _listing(target: Target, triple: str) -> str:
    import subprocess
    from pathlib import Path

    packages = str(Path(llvm.__file__).parents[2])
    command = [sys.executable, "-I", "-c", _PROBE, triple, target.cpu, packages]
    probe = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if probe.returncode or target.cpu == "help" or "not a recognized" in probe.stderr:
        raise _unfit(target, "is not a processor that LLVM knows")
    return probe.stdout


def _unfit(target: Target, problem: str) -> ValueError:
    examples = _EXAMPLES.get(target.architecture, "generic or cortex-a53")
    return ValueError(f"{target.cpu!r} {problem} for {target.triple}; give one such as {examples}")


@cache
def runnable(cpu: str | None) -> Target:
    """Return the target for code that runs in this process: the host, or the `cpu` named."""
    try:
        has = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list the processor's features on every system.
        has = {}
    width = 64 if has.get("avx512bw") else 32 if has.get("avx2") else 16
    if cpu is None:
        features = ",".join("-+"[present] + name for name, present in has.items())
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, width)
    try:
        target = named(llvm.get_process_triple(), cpu)
    except ValueError as error:
        raise ValueError(f"MAXPOOL_CPU: {error}") from None
    if target.vector_bytes > width:
        raise ValueError(
            f"MAXPOOL_CPU={cpu!r} has {target.vector_bytes * 8}-bit vectors, and this processor "
            f"only {width * 8}-bit ones; name an older processor, or unset it"
        )
    lacking = ",".join(f"-{name}" for name, present in has.items() if not present)
    return target._replace(features=lacking)
