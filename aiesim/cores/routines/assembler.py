"""Builds a routine from whole-array operations: load, rearrange, compute and store."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiesim.cores.native.instructions import LANES, OPCODES, RUN_BYTES, RUNS_PER_STEP
from aiesim.dtypes import DType

Offsets = NDArray[np.int64]

# An address is an offset from a base that is known only when the routine is called.
ABSOLUTE, SCRATCH, FIRST_ARGUMENT = range(3)
OVERRUN_BYTES = 128  # the most that an instruction touches beyond its count


class Address(NamedTuple):
    base: int = ABSOLUTE
    offset: int = 0


class RoutineRow(NamedTuple):
    opcode: int
    target: Address
    x: Address
    y: Address
    size: Address

    def flat(self) -> tuple[int, ...]:
        return (self.opcode, *self.target, *self.x, *self.y, *self.size)


class VectorOperand(NamedTuple):
    """Consecutive elements. One of 4 bits takes the low nibble of a byte of its own."""

    address: Address
    dtype: DType
    length: int

    @property
    def width(self) -> int:
        return self.dtype.bytes_of(1)


class Assembler:
    """Each operation appends instructions, and returns a vector in scratch memory or a buffer."""

    def __init__(self) -> None:
        self.rows: list[RoutineRow] = []
        self.tables: list[NDArray[Any]] = []  # rows hold their addresses
        self.scratch_bytes = 0

    def emit(
        self,
        name: str,
        dtype: DType,
        length: int,
        x: Address,
        y: Address | None = None,
        size: Address | None = None,
    ) -> VectorOperand:
        """Adds one instruction, whose result is a new vector. Its size defaults to that length."""
        result = VectorOperand(Address(SCRATCH, self.scratch_bytes), dtype, length)
        self.scratch_bytes += (length * result.width // OVERRUN_BYTES + 2) * OVERRUN_BYTES
        self._append(name, result.address, x, y or Address(), size or Address(offset=length))
        return result

    def apply(
        self, name: str, dtype: DType, x: VectorOperand, y: VectorOperand | None = None
    ) -> VectorOperand:
        return self.emit(name, dtype, x.length, x.address, y.address if y else None)

    def constant(self, number: float, dtype: DType, length: int = 1) -> VectorOperand:
        """Makes a vector with one f32, i32 or i64 in every element."""
        if dtype.is_float:
            with np.errstate(over="ignore"):
                one = np.array([number], np.float32)
        else:
            one = np.array([int(number) % (1 << dtype.bits)], f"u{dtype.bits // 8}")
        return self.repeat(self.literal(one, dtype), 1, length)

    def literal(self, values: NDArray[Any], dtype: DType) -> VectorOperand:
        padded = np.append(values, np.zeros(OVERRUN_BYTES // values.itemsize, values.dtype))
        return VectorOperand(self.table(padded), dtype, values.size)

    def repeat(self, vector: VectorOperand, run: int, times: int) -> VectorOperand:
        """Repeats each run of so many elements several times. Elements have 4 or 8 bytes."""
        if times == 1:
            return vector
        length, runs = vector.length * times, vector.length // run
        name, size = (f"splat {vector.width}", 1) if run == 1 else ("repeat", run * vector.width)
        shape = self.table(np.array([runs, times, size], np.int64))
        return self.emit(name, vector.dtype, length, vector.address, size=shape)

    def reduce(self, combiner: str, vector: VectorOperand, run: int, count: int) -> VectorOperand:
        """Combines each `count` consecutive runs of so many elements into one run."""
        length = vector.length // count
        name = f"{combiner} {'rows' if run == 1 else 'columns'} {vector.dtype}"
        shape = self.table(np.array([length // run, count, run], np.int64))
        return self.emit(name, vector.dtype, length, vector.address, size=shape)

    def select(
        self, name: str, condition: VectorOperand, x: VectorOperand, y: VectorOperand
    ) -> VectorOperand:
        result = self.copy(y)
        self._append(name, result.address, condition.address, x.address, Address(offset=x.length))
        return result

    def table(self, values: NDArray[Any]) -> Address:
        self.tables.append(values)
        return Address(ABSOLUTE, values.ctypes.data)

    def whole(self, argument: int, dtype: DType, length: int) -> VectorOperand:
        """Gives the first elements of an argument's buffer."""
        whole = VectorOperand(Address(FIRST_ARGUMENT + argument), dtype, length)
        if dtype.bits > 4:
            return whole
        size = Address(offset=dtype.bytes_of(length))
        return self.emit("unpack nibbles", dtype, length, whole.address, size=size)

    def take(self, vector: VectorOperand, offsets: Offsets) -> VectorOperand:
        """`vector[offsets]`, moved in the longest runs that the offsets allow."""
        offsets = offsets.ravel()
        if _is_dense(offsets):
            base, start = vector.address
            start += int(offsets[0]) * vector.width
            return VectorOperand(Address(base, start), vector.dtype, offsets.size)
        size, starts = _runs(offsets, vector.width)
        table = self.table(np.append(starts, np.zeros(RUNS_PER_STEP, np.int32)))
        runs = Address(offset=starts.size)
        return self.emit(f"gather {size}", vector.dtype, offsets.size, vector.address, table, runs)

    def detach(self, vector: VectorOperand) -> VectorOperand:
        """Moves a vector to scratch memory, where no store can change it."""
        return self.copy(vector) if vector.address.base >= FIRST_ARGUMENT else vector

    def copy(self, vector: VectorOperand) -> VectorOperand:
        size = Address(offset=vector.length * vector.width)
        return self.emit("copy", vector.dtype, vector.length, vector.address, size=size)

    def store(self, argument: int, offsets: Offsets, vector: VectorOperand) -> None:
        """Writes the elements at `offsets` of an argument's buffer, and no other byte."""
        buffer = Address(FIRST_ARGUMENT + argument)
        if vector.dtype.bits == 4:
            name, table, count = "scatter nibbles", offsets.astype(np.int32), offsets.size
        elif _is_dense(offsets):
            size = Address(offset=vector.length * vector.width)
            buffer = Address(buffer.base, int(offsets[0]) * vector.width)
            return self._append("copy", buffer, vector.address, Address(), size)
        else:
            run, table = _runs(offsets, vector.width)
            name, count = f"scatter {run}", table.size
        return self._append(name, buffer, vector.address, self.table(table), Address(offset=count))

    def store_last(self, argument: int, offsets: Offsets, vector: VectorOperand) -> None:
        """Stores the result of a lane-by-lane instruction, which writes in place if it can."""
        fits = vector.dtype.bits > 4 and vector.length % LANES == 0 and _is_dense(offsets)
        if fits and self.rows[-1].target == vector.address:
            target = Address(FIRST_ARGUMENT + argument, int(offsets[0]) * vector.width)
            self.rows[-1] = self.rows[-1]._replace(target=target)
        else:
            self.store(argument, offsets, vector)

    def _append(self, name: str, target: Address, x: Address, y: Address, size: Address) -> None:
        self.rows.append(RoutineRow(OPCODES[name], target, x, y, size))


def _is_dense(offsets: Offsets) -> bool:
    return np.array_equal(offsets, offsets[0] + np.arange(offsets.size))


def _runs(offsets: Offsets, width: int) -> tuple[int, NDArray[np.int32]]:
    """Cuts `offsets` into contiguous pieces, and gives their greatest size in bytes and starts."""
    breaks = np.flatnonzero(np.diff(offsets) != 1) + 1
    common = int(np.bitwise_or.reduce(breaks, initial=offsets.size)) * width
    size = min(RUN_BYTES[0], common & -common)
    return size, (offsets[:: size // width] * width).astype(np.int32)
