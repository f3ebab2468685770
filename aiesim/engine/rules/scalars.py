"""Scalar code: the instructions that only change registers, and loads and stores."""

from aiesim import jit
from aiesim.engine import tables as t
from aiesim.engine.rules.control import interrupt
from aiesim.engine.rules.hazards import poll, touch
from aiesim.engine.tables import Actor, CoreOp, Elements, Machine


@jit.inner
def compute(machine: Machine, core: Actor, instruction: CoreOp) -> int:
    """Runs an instruction on registers, and returns the address of the next.

    The common cases of the common operations are here. `aiesim.engine.arithmetic` has them all.
    """
    registers = machine.registers
    op = instruction.op
    a = registers[instruction.a]
    b = registers[instruction.b]
    following = core.pc + 1
    if op == t.MOVE:
        registers[instruction.result] = a
        return following
    if op == t.JUMP_UNLESS_EQUAL:
        return following if a == b else instruction.target
    if op == t.JUMP:
        return instruction.target
    if op == t.REPEAT_LOOP:
        step = registers[instruction.c]
        registers[instruction.a] = a + step
        return instruction.target if a < b - step else following
    if op == t.ENTER_LOOP:
        if registers[instruction.c] < 1:
            interrupt(machine, core, t.BAD_STEP, core.pc)
            return core.pc
        return following if a < b else instruction.target
    if op == t.ADD:
        result = a + b
    elif op == t.SUBTRACT:
        result = a - b
    elif op == t.MULTIPLY:
        result = a * b
    elif op == t.REMAINDER and a >= 0 and b > 0:
        result = a % b if b & (b - 1) else a & (b - 1)
    elif op == t.DIVIDE and a >= 0 and b > 0:
        result = a // b
    elif op == t.AND:
        result = a & b
    elif op == t.MINIMUM:
        result = a if a < b else b
    elif op == t.MAXIMUM:
        result = b if a < b else a
    elif op == t.SHIFT_RIGHT and 0 <= b < 64:
        result = a >> b
    elif op == t.EQUAL:
        result = 1 if a == b else 0
    elif op == t.UNEQUAL:
        result = 0 if a == b else 1
    elif op == t.LESS:
        result = 1 if a < b else 0
    elif op == t.AT_MOST:
        result = 1 if a <= b else 0
    elif op == t.SELECT:
        result = b if a else registers[instruction.c]
    elif t.ADD_REALS <= op < t.OTHER:
        x = machine.reals[2 * instruction.a]
        y = machine.reals[2 * instruction.b]
        real = x + y if op == t.ADD_REALS else x - y if op == t.SUBTRACT_REALS else x * y
        machine.reals[2 * instruction.result] = real
        return following
    else:
        interrupt(machine, core, t.EVALUATE, core.pc)
        return following
    half = instruction.half
    registers[instruction.result] = ((result + half) & instruction.mask) - half
    return following


@jit.inner
def access_memory(machine: Machine, core: Actor, instruction: CoreOp) -> None:
    """Loads or stores one element. The work log must be empty, so that memory is current."""
    registers = machine.registers
    buffer = machine.elements[registers[instruction.a]]
    index = registers[instruction.b]
    if index < 0 or index >= buffer.count:
        interrupt(machine, core, t.OUT_OF_BOUNDS, core.pc)
        return
    loads = instruction.op == t.LOAD
    if loads and instruction.c == t.POLL:
        poll(machine, core, buffer.footprint + index)
    else:
        touch(machine, core, buffer.footprint + index, t.READ if loads else t.WRITE)
    if machine.interrupt:
        return
    first = index * buffer.bytes
    stop = first + buffer.bytes
    if loads:
        bits = load(buffer, first, stop)
        registers[instruction.result] = ((bits ^ buffer.sign) - buffer.sign) << buffer.shift
    else:
        store(buffer, first, stop, registers[instruction.c] >> buffer.shift)
        while stop & 3 and index + 1 < buffer.count:  # a DMA must send the rest of the word too
            index += 1
            stop += buffer.bytes
            touch(machine, core, buffer.footprint + index, t.MARK)
    core.occupied = 1
    core.latest_access = core.pc
    core.pc += 1


@jit.inner
def load(buffer: Elements, first: int, stop: int) -> int:
    bits = 0
    while stop > first:
        stop -= 1
        bits = bits << 8 | buffer.memory[stop]
    return bits


@jit.inner
def store(buffer: Elements, first: int, stop: int, bits: int) -> None:
    while first < stop:
        buffer.memory[first] = bits & 0xFF
        bits >>= 8
        first += 1
