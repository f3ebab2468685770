"""What makes a description senseless, beyond the types of its keys."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from aiesim.device.model import Device, Instruction, TileSpec
from aiesim.documents.model import Document, KeyPath
from aiesim.dtypes import DType

MAX_COLUMNS = 256
MAX_CHANNELS = 16

Problems = Iterator[tuple[KeyPath, str]]

# The least and the most of a number, by the end of its key. The first match counts. The upper
# limits are far above any chip's, and keep a simulation within memory and 64-bit integers.
_RANGES: dict[str, tuple[float, float]] = {
    "shim_dma_columns": (0, MAX_COLUMNS - 1),
    "columns": (1, MAX_COLUMNS),
    "mem_rows": (0, 8),
    "core_rows": (1, 64),
    "clock_mhz": (1, 100_000),
    "vector_bits": (32, 16_384),
    "move_bits": (32, 16_384),
    "_bits": (1, 40),
    "stack_bytes": (0, 1 << 30),
    "bytes": (1, 1 << 30),
    "gb_per_s": (0.001, 1_000_000),
    "_cycles": (0, 10_000_000),
    "_words": (0, 4096),
    "_ns": (0, 1_000_000),
    "_us": (0, 10_000_000),
    "_pj": (0, 1e9),
    "_mw": (0, 1e9),
    "_percent": (0, 1e12),
    "start": (0, 1e12),
    "shape": (1, 256),
    "unroll": (1, 16),
    "_channels": (0, MAX_CHANNELS),
    "lanes_share": (0.01, 1),
    "_share": (0, 1),
    "banks": (1, 256),
    "dimensions": (1, 8),
    "zero_padding": (0, 65_536),
    "packet_ids": (0, 65_536),
    "packet_rules_per_port": (0, 65_536),
    **dict.fromkeys(("north", "south", "east", "west"), (0, 64)),
    "": (1, 65_536),
}


def check_device(device: Device, document: Document) -> None:
    for path, message in _problems(device):
        raise document.error(path, message)


def _problems(device: Device) -> Problems:
    """Ranges come first, as the later checks divide by the numbers."""
    yield from _out_of_range(asdict(device), ())
    yield from _grid_problems(device)
    for key in ("core_tile", "mem_tile", "shim_tile"):
        tile = getattr(device, key)
        if tile is not None:
            yield from _tile_problems(tile, key)
    yield from _core_problems(device)
    for index, instruction in enumerate(device.core.instructions):
        yield from _instruction_problems(instruction, ("core", "instructions", index))


def _out_of_range(data: Any, path: KeyPath) -> Problems:
    if isinstance(data, dict | tuple):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _out_of_range(value, (*path, key))
    elif isinstance(data, int | float) and not isinstance(data, bool):
        name = next(key for key in reversed(path) if isinstance(key, str))
        name = "mac_pj" if "mac_pj" in path else name  # Its own keys are types.
        least, most = next(limits for end, limits in _RANGES.items() if name.endswith(end))
        if not least <= data <= most:
            yield path, f"must be from {least:,} to {most:,}, not {data:,}"


def _grid_problems(device: Device) -> Problems:
    columns = device.shim_dma_columns
    if not columns or list(columns) != sorted(set(columns)) or columns[-1] >= device.columns:
        yield (
            ("shim_dma_columns",),
            f"must list some of the columns 0 to {device.columns - 1}, each once and in order; "
            "null means all",
        )
    if device.mem_rows and device.mem_tile is None:
        yield ("mem_rows",), "needs a `mem_tile` that describes those rows"


def _tile_problems(tile: TileSpec, key: str) -> Problems:
    dma, memory = tile.dma, tile.memory
    for name in ("mm2s_channels", "s2mm_channels"):
        if not getattr(dma, name):
            yield (key, "dma", name), "must be at least 1, or no data could pass"
    if dma.descriptors % dma.descriptor_pools:
        yield (key, "dma", "descriptors"), f"must divide into {dma.descriptor_pools} equal pools"
    if dma.address_alignment_bytes % 4:
        yield (key, "dma", "address_alignment_bytes"), "must be a multiple of 4, the DMA's word"
    if (memory is None) != (key == "shim_tile"):
        yield (key, "memory"), "is missing" if memory is None else "a shim has no memory"
    if memory is not None and memory.alignment_bytes.bit_count() != 1:
        yield (key, "memory", "alignment_bytes"), "must be a power of two"
    if memory is not None and memory.bytes % (memory.banks * memory.alignment_bytes):
        yield (
            (key, "memory", "bytes"),
            f"{memory.bytes:,} does not divide into {memory.banks} equal banks that are "
            f"multiples of {memory.alignment_bytes} bytes",
        )


def _core_problems(device: Device) -> Problems:
    core, memory = device.core, device.core_tile.memory
    if core.vector_bits.bit_count() != 1:
        yield ("core", "vector_bits"), "must be a power of two"
    if memory is not None and core.stack_bytes >= memory.bytes:
        yield ("core_tile", "memory", "bytes"), f"must exceed the stack's {core.stack_bytes:,}"
    if not core.instructions:
        yield ("core", "instructions"), "must list at least one instruction"


def _instruction_problems(instruction: Instruction, path: KeyPath) -> Problems:
    operands = (instruction.a, instruction.b)
    if instruction.a.is_float != instruction.b.is_float or DType.I64 in operands:
        yield path, "a and b must both be floats, or both be integers of up to 32 bits"
    allowed = (DType.F32,) if instruction.a.is_float else (DType.I32, DType.I64)
    if instruction.accumulator not in allowed:
        yield (*path, "accumulator"), f"must be {' or '.join(allowed)} for these operands"
    if instruction.bfp16 and (operands != (DType.BF16, DType.BF16) or instruction.shape[1] % 8):
        yield (*path, "bfp16"), "needs bf16 operands, and a shape whose s is a multiple of 8"
