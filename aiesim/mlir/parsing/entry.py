"""Which of a file's runtime sequences the host program starts."""

from __future__ import annotations

from aiesim.errors import RefusedError
from aiesim.mlir.parsing.device import named
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.sequence import sequences_of

_DEFAULT = "main:sequence"  # what a device and a sequence are called if the text gives no names


def choose_sequence(devices: dict[str, OpNode], wanted: str | None) -> tuple[OpNode, OpNode]:
    """Picks a device and a sequence. `wanted` is `device:sequence`, as in XRT, or one half."""
    entries = {
        f"{name}:{sequence_name}": (device, sequence)
        for name, device in devices.items()
        for sequence_name, sequence in sequences_of(device).items()
    }
    if not entries:
        device = next(iter(devices.values()))
        raise device.error("has no `aie.runtime_sequence`, so nothing says what the host does")
    if wanted is None:
        called = _called(devices)
        names = [name for name in entries if name not in called] or list(entries)
        names = [_DEFAULT] if _DEFAULT in names else names
    else:
        wanted = wanted.replace("@", "")
        names = [name for name in entries if wanted in (name, *name.split(":"))]
    if not names:
        raise RefusedError(f"there is no sequence {wanted}; the file has {', '.join(entries)}")
    if len(names) > 1:
        raise entries[names[1]][1].error(
            f"is one of {len(names)} that the host could start; choose {' or '.join(names)} with "
            "--sequence, or with `sequence` from Python"
        )
    return entries[names[0]]


def configures(devices: dict[str, OpNode]) -> list[OpNode]:
    """Gives every `aiex.configure` of the file."""
    sequences = [op for device in devices.values() for op in sequences_of(device).values()]
    return [op for sequence in sequences for op in sequence.walk() if op.name == "aiex.configure"]


def _called(devices: dict[str, OpNode]) -> set[str]:
    return {
        f"{configure.get('symbol', str)}:{run.get('sequence', str)}"
        for configure in configures(devices)
        for run in named(list(configure.walk()), "aiex.run")
    }
