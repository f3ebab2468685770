"""A host task of a mem tile or a core tile, written as the fields of its descriptors' registers.

Two faults of AMD's compiler call for that. It cannot inline a sequence that names an `aie.buffer`,
so `aiex.run` takes no such task. And on npu1 it leaves out the base of a mem tile's own memory,
which it adds everywhere else, so that the address is one of the western neighbour's.
"""

from __future__ import annotations

from collections.abc import Iterator

from aiesim.device.model import Device, Tile
from aiesim.dtypes import WORD_BITS
from aiesim.mlir.printing.scope import Region
from aiesim.mlir.spelling import attributes, i32
from aiesim.program.fabric import Descriptor, Task, UseLock
from aiesim.program.model import Stage
from aiesim.program.toolchain import HOST_TASK_DIMENSIONS, is_ryzen

_DIMENSION_FIELDS = ("size", "stride", "zero_before", "zero_after")
_FIELDS = (
    *("column", "row", "bd_id", "buffer_offset", "buffer_length"),
    *(f"d{dim}_{field}" for dim in range(HOST_TASK_DIMENSIONS) for field in _DIMENSION_FIELDS),
    *("iteration_size", "iteration_stride", "iteration_current"),
    *("lock_acq_enable", "lock_acq_id", "lock_acq_val", "lock_rel_id", "lock_rel_val"),
    *("enable_packet", "packet_id", "packet_type", "out_of_order_id"),
    *("use_next_bd", "next_bd", "valid_bd"),
)


class RegisterWriter:
    """`is_driven` says that another device's sequence runs this stage's."""

    def __init__(self, device: Device, stage: Stage, *, is_driven: bool) -> None:
        self._device = device
        self._is_driven = is_driven
        self._buffers = {buffer.name: buffer for buffer in stage.buffers}
        self._loaded = {(task.channel.tile, d.id) for task in stage.tasks for d in task.chain}
        self._locks = {lock.name: lock for lock in stage.locks}

    def takes(self, task: Task) -> bool:
        """Tells whether a task needs this form, and fits it."""
        tile = task.channel.tile
        if tile.row == 0 or not is_ryzen(self._device):
            return False
        if any((tile, d.id) in self._loaded for d in task.chain):
            return False
        misplaced = self._device.mlir_name == "npu1" and self._device.kind(tile) == "mem"
        return (self._is_driven or misplaced) and all(map(self._fits, task.chain))

    def lines(self, task: Task, region: Region) -> Iterator[str]:
        (tile, direction, number), chain = task.channel, task.chain
        last = None if task.loop_to is None else chain[task.loop_to]
        for d, following in zip(chain, (*chain[1:], last), strict=True):
            fields = dict.fromkeys(_FIELDS, 0) | self._fields(tile, d)
            fields |= {"use_next_bd": 1, "next_bd": following.id} if following else {}
            yield "aiex.npu.writebd" + attributes({key: i32(n) for key, n in fields.items()})
        first, repeats = (region.constant(n, "i32") for n in (chain[0].id, task.repeat - 1))
        yield (
            f"aiex.npu.push_queue({tile.col}, {tile.row}, {direction} : {number}) bd_id {first} "
            f"repeat {repeats}{attributes({'issue_token': task.issue_token})} : i32, i32"
        )

    def _fits(self, d: Descriptor) -> bool:
        buffer = self._buffers.get(d.buffer)
        has_locks = all(use.lock in self._locks for use in (d.acquire, d.release) if use)
        if buffer is None or buffer.address is None or not has_locks or d.pad_value:
            return False
        return len(d.dims) <= HOST_TASK_DIMENSIONS and (not d.iteration or d.iteration.stride > 0)

    def _fields(self, tile: Tile, d: Descriptor) -> dict[str, int]:
        buffer = self._buffers[d.buffer]

        def words(elements: int) -> int:
            return elements * buffer.dtype.bits // WORD_BITS

        address = (buffer.address or 0) + 4 * words(d.offset)
        if (memory := self._device.spec(tile).memory) and self._device.kind(tile) == "mem":
            address = (address + self._share(tile, buffer.tile) * memory.bytes) // 4
        fields = {"column": tile.col, "row": tile.row, "bd_id": d.id, "valid_bd": 1}
        fields |= {"buffer_offset": address, "buffer_length": words(d.length)}
        pads = d.padding or ((0, 0),) * len(d.dims)
        for dim, ((size, stride), pad) in enumerate(zip(d.dims[::-1], pads[::-1], strict=True)):
            if dim == 0 and stride == 1:
                size, stride, pad = words(size), 1, (words(pad[0]), words(pad[1]))
            else:
                stride = words(stride) if size > 1 else 1
            # The last dimension ends with the length, and strides are stored less one.
            is_open = dim == HOST_TASK_DIMENSIONS - 1 and not any(pad)
            values = 0 if is_open else size, stride - 1, *pad
            fields |= {f"d{dim}_{k}": n for k, n in zip(_DIMENSION_FIELDS, values, strict=True)}
        if d.iteration:
            fields["iteration_size"] = d.iteration.size - 1
            fields["iteration_stride"] = words(d.iteration.stride) - 1
        if d.packet is not None:
            fields |= {"enable_packet": 1, "packet_id": d.packet}
        if d.acquire:
            value = -d.acquire.value if d.acquire.action == "acquire_ge" else d.acquire.value
            fields |= {"lock_acq_enable": 1, "lock_acq_val": value}
            fields["lock_acq_id"] = self._lock_id(tile, d.acquire)
        if d.release:
            fields["lock_rel_id"] = self._lock_id(tile, d.release)
            fields["lock_rel_val"] = d.release.value
        return fields

    def _lock_id(self, tile: Tile, use: UseLock) -> int:
        lock = self._locks[use.lock]
        return lock.id + self._share(tile, lock.tile) * self._device.spec(tile).locks

    def _share(self, tile: Tile, owner: Tile) -> int:
        """A mem tile numbers the words and locks in the west, then its own, then the east's."""
        return owner.col - tile.col + 1 if self._device.kind(tile) == "mem" else 0
