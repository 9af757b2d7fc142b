"""Typed scalars and SIMD vectors whose Python operators emit LLVM IR.

For example, `a + b` appends an `add` instruction to the function being built. The IR is written as
text, which is several times faster than using `llvmlite.ir`. That matters because the user's first
call has to wait for the compilation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple


class Type(NamedTuple):
    kind: str  # "i" signed, "u" unsigned, "f" float, "p" pointer
    bits: int
    lanes: int = 0  # the number of elements in a vector, or 0 for a scalar

    def __str__(self) -> str:
        if self.kind == "f":
            name = {16: "half", 32: "float", 64: "double"}[self.bits]
        else:
            name = "ptr" if self.kind == "p" else f"i{self.bits}"
        return f"<{self.lanes} x {name}>" if self.lanes else name

    @property
    def bytes(self) -> int:
        return self.bits // 8

    def times(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    def of(self, kind: str, bits: int = 0) -> Type:
        return Type(kind, bits or self.bits, self.lanes)


INT = Type("i", 64)
POINTER = Type("p", 64)

# Generated functions have no unwind tables, which would need a runtime library. They do not use the
# stack's red zone either, since bare-metal systems have none.
_ATTRIBUTES = 'nounwind noredzone "prefer-vector-width"="512"'


def _arithmetic(
    signed: str, unsigned: str = "", real: str = "", swap: bool = False
) -> Callable[..., Value]:
    def operator(self: Value, other: Number) -> Value:
        a, b = self, self.like(other)
        if swap:
            a, b = b, a
        name = {"u": unsigned, "f": real}.get(self.type.kind) or signed
        return self.k.emit(self.type, f"{name} {a}, {b.name}")

    return operator


def _comparison(relation: str) -> Callable[..., Value]:
    def operator(self: Value, other: Number) -> Value:
        prefix = {"f": "o", "i": "s", "u": "u"}[self.type.kind]
        return self.compare(prefix + relation, other)

    return operator


class Value:
    """A scalar, vector or pointer in the function being built."""

    def __init__(self, k: Builder, type: Type, name: str) -> None:
        self.k, self.type, self.name = k, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while building it; use Builder.when")

    def __add__(self, other: Number) -> Value:
        if isinstance(other, int) and other == 0:
            return self
        if self.type.kind == "p":
            # A number that is added to a pointer is an offset in bytes, not in elements as in C.
            return self.k.emit(POINTER, f"getelementptr i8, {self}, {self.k.value(other)}")
        name = "fadd" if self.type.kind == "f" else "add"
        return self.k.emit(self.type, f"{name} {self}, {self.like(other).name}")

    def __mul__(self, other: Number) -> Value:
        if isinstance(other, int) and other == 1:
            return self
        name = "fmul" if self.type.kind == "f" else "mul"
        return self.k.emit(self.type, f"{name} {self}, {self.like(other).name}")

    __radd__, __rmul__ = __add__, __mul__
    __sub__, __rsub__ = _arithmetic("sub", real="fsub"), _arithmetic("sub", real="fsub", swap=True)
    # Division and remainder are unsigned: no operand may be negative, and no divisor zero.
    __floordiv__, __rfloordiv__ = _arithmetic("udiv"), _arithmetic("udiv", swap=True)
    __mod__ = _arithmetic("urem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr", "lshr")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")

    def __invert__(self) -> Value:
        return self ^ -1

    def equals(self, other: Number) -> Value:
        return self.compare("eq", other)

    def compare(self, predicate: str, other: Number) -> Value:
        instruction = "fcmp" if self.type.kind == "f" else "icmp"
        text = f"{instruction} {predicate} {self}, {self.like(other).name}"
        return self.k.emit(self.type.of("i", 1), text)

    def like(self, other: Number) -> Value:
        """Return `other` as an operand for an instruction with this value.

        A Python int becomes a constant of this value's type. If this value is a vector, a scalar is
        converted and broadcast to every lane.
        """
        if isinstance(other, int):
            return self.k.constant(self.type, other)
        if self.type.lanes and not other.type.lanes:
            return other.to(self.type.times(0)).splat(self.type.lanes)
        return other

    def to(self, type: Type) -> Value:
        """Widen or narrow an integer or a float."""
        if type.bits == self.type.bits:
            return self.view(type)
        widen = {"i": "sext", "u": "zext", "f": "fpext"}[self.type.kind]
        narrow = "fptrunc" if self.type.kind == "f" else "trunc"
        name = widen if type.bits > self.type.bits else narrow
        return self.k.emit(type, f"{name} {self} to {type}")

    def view(self, type: Type) -> Value:
        """Reinterpret this value's bits as another type."""
        if str(type) == str(self.type):
            return Value(self.k, type, self.name)
        name = (
            "inttoptr" if type.kind == "p" else "ptrtoint" if self.type.kind == "p" else "bitcast"
        )
        return self.k.emit(type, f"{name} {self} to {type}")

    def splat(self, lanes: int) -> Value:
        single = self.type.times(1)
        return self.k.emit(single, f"insertelement {single} poison, {self}, i32 0").shuffle(
            [0] * lanes
        )

    def lane(self, number: int) -> Value:
        return self.k.emit(self.type.times(0), f"extractelement {self}, i32 {number}")

    def shuffle(self, picks: Sequence[int | None], second: Value | None = None) -> Value:
        """Return a vector of the lanes whose indices are in `picks`, like LLVM's shufflevector.

        The indices count through this vector and then through `second`. A pick of None leaves that
        lane of the result undefined.
        """
        mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
        other = f"{self.type} poison" if second is None else second
        text = f"shufflevector {self}, {other}, <{len(picks)} x i32> <{mask}>"
        return self.k.emit(self.type.times(len(picks)), text)

    def load(self, type: Type) -> Value:
        return self.k.emit(type, f"load {type}, {self}, align {self.k.alignment(type)}")

    def store(self, value: Value) -> None:
        self.k.do(f"store {value}, {self}, align {self.k.alignment(value.type)}")

    def overwrite(self, value: Value) -> None:
        """Store a whole vector, even if some of its lanes were just loaded from this address.

        LLVM would turn a plain `store` into a masked one, which AMD's processors run slowly.
        """
        self.k.do(f"store volatile {value}, {self}, align {self.k.alignment(value.type)}")

    def atomic(self, operation: str, operand: Number) -> Value:
        """Atomically "add" to or "xchg" the int64 at this address, and return its old value."""
        return self.k.emit(INT, f"atomicrmw {operation} {self}, {self.k.value(operand)} seq_cst")

    def atomic_load(self) -> Value:
        return self.k.emit(INT, f"load atomic i64, {self} seq_cst, align 8")

    def prefetch(self, once: bool = False) -> None:
        """Prefetch the cache line at this address, which need not be readable.

        `once` makes the prefetch non-temporal, so that it evicts nothing from the larger caches.
        """
        hints = (self.k.constant(Type("i", 32), hint) for hint in (0, 0 if once else 3, 1))
        self.k.intrinsic("llvm.prefetch.p0", None, self, *hints)


Number = Value | int


def select(mask: Value, chosen: Number, otherwise: Number) -> Value:
    model = next((v for v in (chosen, otherwise) if isinstance(v, Value)), None)
    model = mask.k.value(0) if model is None else model
    return mask.k.emit(model.type, f"select {mask}, {model.like(chosen)}, {model.like(otherwise)}")


def _extreme(name: str, plain: Callable[..., int]) -> Callable[..., Any]:
    def of_two(a: Number, b: Number) -> Number:
        if isinstance(a, int):
            return plain(a, b) if isinstance(b, int) else of_two(b, a)
        kind, bits, lanes = a.type
        full = {"i": f"s{name}", "u": f"u{name}", "f": f"{name}imum"}[kind]
        suffix = (f"v{lanes}" if lanes else "") + ("f" if kind == "f" else "i") + str(bits)
        return a.k.intrinsic(f"llvm.{full}.{suffix}", a.type, a, a.like(b))

    return lambda *numbers: reduce(of_two, numbers)


# `minimum` and `maximum` accept Python ints as well as IR values, so the same formula can be
# evaluated in Python or compiled into a kernel.
minimum, maximum = _extreme("min", min), _extreme("max", max)


class Variable:
    """A mutable variable of the generated function, which loops and branches can assign to.

    It is emitted as a stack slot, which LLVM then promotes to a register.
    """

    def __init__(self, initial: Value) -> None:
        self._type = initial.type
        self._slot = initial.k.stack(initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self._slot.load(self._type)

    def set(self, value: Number) -> None:
        self._slot.store(self._slot.k.value(value))


class Module:
    """A set of functions that are compiled together. `str(module)` gives their LLVM IR.

    `aligned` promises that each number's address is a multiple of its size, which C guarantees and
    NumPy does not. Without that promise, RISC-V loads numbers byte by byte.
    """

    def __init__(self, aligned: bool = False) -> None:
        self.aligned = aligned
        self.declarations: dict[str, str] = {}
        self._definitions: list[str] = []

    @contextmanager
    def function(
        self,
        name: str,
        parameters: Sequence[Type],
        result: Type | None = None,
        private: bool = False,
    ) -> Iterator[Builder]:
        k = Builder(self, parameters)
        yield k
        k.do("ret void" if result is None else "unreachable")
        listed = ", ".join(map(str, k.arguments))
        head = f'{"internal " * private}{result or "void"} @"{name}"({listed})'
        self._definitions.append(f"define {head} #0 {{\n{k.body()}\n}}")

    def __str__(self) -> str:
        parts = [*self.declarations.values(), *self._definitions]
        return "\n".join([*parts, f"attributes #0 = {{ {_ATTRIBUTES} }}"])


class Builder:
    """Collects the LLVM instructions of one function's body."""

    def __init__(self, module: Module, parameters: Sequence[Type]) -> None:
        self._module = module
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self.arguments = [Value(self, type, f"%a{i}") for i, type in enumerate(parameters)]

    def body(self) -> str:
        return "\n".join(self._slots + self._lines)

    def _name(self) -> str:
        self._names += 1
        return f"n{self._names}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, type: Type, instruction: str) -> Value:
        value = Value(self, type, f"%{self._name()}")
        self.do(f"{value.name} = {instruction}")
        return value

    def alignment(self, type: Type) -> int:
        return max(type.bytes, 1) if self._module.aligned and type.kind != "p" else 1

    def stack(self, type: Type, count: int = 1) -> Value:
        slot = Value(self, POINTER, f"%{self._name()}")
        self._slots.append(f"{slot.name} = alloca [{count} x {type}]")
        return slot

    def value(self, number: Number) -> Value:
        return self.constant(INT, number) if isinstance(number, int) else number

    def constant(self, type: Type, numbers: int | Sequence[int]) -> Value:
        """Make a constant from one integer for all lanes, or from a list with one for each lane."""
        if isinstance(numbers, int):
            text = f"{numbers}.0" if type.kind == "f" else str(numbers)
            return Value(self, type, f"splat ({type.times(0)} {text})" if type.lanes else text)
        return Value(self, type, "<" + ", ".join(f"i{type.bits} {n}" for n in numbers) + ">")

    def call(self, function: Value | str, result: Type | None, *arguments: Number) -> Any:
        """Call a function of this module by name, or any function by address."""
        target = f'@"{function}"' if isinstance(function, str) else function.name
        listed = ", ".join(str(self.value(argument)) for argument in arguments)
        text = f"call {result or 'void'} {target}({listed})"
        return self.emit(result, text) if result else self.do(text)

    def intrinsic(self, name: str, result: Type | None, *arguments: Value) -> Any:
        types = ", ".join(str(argument.type) for argument in arguments)
        self._module.declarations[name] = f"declare {result or 'void'} @{name}({types})"
        return self.call(name, result, *arguments)

    def leave(self, result: Value | None = None) -> None:
        self.do(f"ret {'void' if result is None else result}\n{self._name()}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        inside, after = self._name(), self._name()
        self.do(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.do(f"br label %{after}\n{after}:")

    def branch(self, condition: Value, then: Callable[[], None], other: Callable[[], None]) -> None:
        """Emit an `if` with an `else`. The two functions emit their bodies."""
        yes, no, after = self._name(), self._name(), self._name()
        self.do(f"br {condition}, label %{yes}, label %{no}\n{yes}:")
        then()
        self.do(f"br label %{after}\n{no}:")
        other()
        self.do(f"br label %{after}\n{after}:")

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """Emit an endless loop, and yield a function `go_on_if(condition)` for use in its body.

        That function emits a `break` that is taken when the condition is false.
        """
        top, after = self._name(), self._name()

        def go_on_if(condition: Value) -> None:
            rest = self._name()
            self.do(f"br {condition}, label %{rest}, label %{after}\n{rest}:")

        self.do(f"br label %{top}\n{top}:")
        yield go_on_if
        self.do(f"br label %{top}\n{after}:")

    @contextmanager
    def do_range(self, start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
        """Emit a counting loop whose body always runs at least once, and yield the counter."""
        counter = Variable(self.value(start))
        with self.repeat() as go_on_if:
            current = counter.get()
            yield current
            following = current + step
            counter.set(following)
            go_on_if(following < stop)

    @contextmanager
    def range(self, start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
        with self.when(self.value(start) < stop), self.do_range(start, stop, step) as current:
            yield current

    @contextmanager
    def cover(self, count: Number, lanes: Number) -> Iterator[Value]:
        """Emit a loop over `count` elements, `lanes` at a time, and yield each vector's offset.

        The last vector is moved back so that it ends at `count`: 10 elements in 4 lanes give the
        offsets 0, 4 and 6. `count` must therefore be at least `lanes`.
        """
        last = count - lanes
        with self.do_range(0, count, lanes) as offset:
            yield offset if isinstance(lanes, int) and lanes == 1 else minimum(offset, last)
