"""What it takes the host to get the array from one stage to the next."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from aiesim.device.model import Device
from aiesim.program.dram_use import moved_by_shims
from aiesim.program.model import HostCopy, Program, Stage, Switching
from aiesim.program.program_size import program_bytes
from aiesim.program.sharing import number_configurations, tensors_used
from aiesim.program.toolchain import is_ryzen

_WORD_BYTES = 4
_WORDS_PER_DESCRIPTOR = 8


class SwitchTimes(NamedTuple):
    """`first_load_us` is part of the dispatch. `before_stage_us` is 0 for the first stage."""

    first_load_us: float
    before_stage_us: list[float]


def switch_times(program: Program) -> SwitchTimes:
    """Prices every load of a configuration in one run, and every dispatch after the first."""
    device, stages = program.device, program.stages
    switch = program.switch if is_ryzen(device) else "context"
    words = cache(lambda number: configuration_words(stages[number]))
    loads = [
        0.0 if stage.continues else load_us(device, switch, words(number))
        for stage, number in zip(stages, number_configurations(stages), strict=True)
    ]
    # A stream of instructions ends wherever the host has to do something itself.
    ends = _stages_after_host_work(program) if switch == "fused" else range(len(stages))
    dispatch = dispatch_us(program, device)
    times = [
        load + dispatch * (at in ends and (switch == "fused" or not load))
        for at, load in enumerate(loads)
    ]
    # The last stage of one run leaves the wrong configuration for the first of the next.
    is_reloaded = program.reloads or any(loads[1:])
    first = loads[0] if is_reloaded and switch != "context" else 0.0
    return SwitchTimes(first, [0.0, *times[1:]][: len(stages)])


def load_after_another_us(program: Program, is_first: bool) -> float:
    """Gives what a run takes beyond its own time where other programs take turns with it.

    As among a program's own stages, the first in the turn has its hardware context ready.
    """
    device = program.device
    if is_first and (program.switch == "context" or not is_ryzen(device)):
        return 0.0
    load = load_us(device, program.switch, configuration_words(program.stages[0]))
    return load - switch_times(program).first_load_us


def dispatch_us(program: Program, device: Device) -> float:
    """Gives the time of one dispatch, which on some machines grows with the shims' channels."""
    host = device.timing.host
    ends = (
        {end for flow in stage.flows for end in (flow.source, *flow.destinations)}
        for stage in program.stages
    )
    channels = max((sum(end.tile.row == 0 for end in each) for each in ends), default=0)
    return host.dispatch_us + channels * host.channel_dispatch_us


def load_us(device: Device, switch: Switching, words: int) -> float:
    """Gives the time to load a configuration of so many words, in one of the three ways."""
    host = device.timing.host
    if switch == "context" or not is_ryzen(device):
        return host.reconfiguration_us
    fused = host.reset_us + words * host.configuration_word_ns / 1000
    return fused + host.xclbin_switch_us * (switch == "xclbin")


def configuration_words(stage: Stage) -> int:
    """Counts the words that a load writes: code, descriptors, locks, switch ports and data."""
    kernels = {kernel.name: kernel for kernel in stage.kernels}
    nbytes = sum(program_bytes(core.body, kernels) for core in stage.cores)
    nbytes += sum(len(buffer.initial or b"") for buffer in stage.buffers)
    descriptors = sum(len(task.chain) for task in stage.tasks)
    ports = sum(2 * (1 + len(flow.links)) for flow in stage.flows)
    return nbytes // _WORD_BYTES + descriptors * _WORDS_PER_DESCRIPTOR + len(stage.locks) + ports


def _stages_after_host_work(program: Program) -> set[int]:
    """Finds the stages that read what the host copied from a result of the same dispatch."""
    tensors = {tensor.name for tensor in program.tensors}
    sources = {step.source for step in program.steps if isinstance(step, HostCopy)}
    computed: set[str] = set()
    copied: set[str] = set()
    found, done = set(), 0
    for step in program.steps:
        if isinstance(step, HostCopy):
            if step.source in computed or step.source in copied:
                copied.add(step.target)
            continue
        if copied.intersection(tensors_used(step.sequence, tensors)):
            found.add(done)
            computed, copied = set(), set()
        if sources.intersection(tensors_used(step.sequence, tensors)):
            computed |= moved_by_shims(step, "S2MM")
        done += 1
    return found
