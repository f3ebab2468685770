"""From structured core code to the instructions of a register machine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aiesim.device.model import Device
from aiesim.dtypes import DType
from aiesim.engine import tables as t
from aiesim.engine.arithmetic import (
    FLOAT_TYPES,
    INTEGER_BITS,
    encode,
    operand_count,
    takes_floats,
)
from aiesim.engine.lanes import LANE_TYPES, lanes_in_a_word
from aiesim.engine.lowering.calls import Calls
from aiesim.engine.lowering.dataflow import Dataflow
from aiesim.engine.lowering.locks import Locks
from aiesim.errors import RefusedError
from aiesim.jit.rows import Rows
from aiesim.program.code import (
    BufferRef,
    Call,
    For,
    GetCascade,
    Let,
    Load,
    PutCascade,
    Statement,
    Store,
    Switch,
    Value,
    Var,
)
from aiesim.program.fabric import Buffer, UseLock
from aiesim.program.model import Stage
from aiesim.program.source import Located

# The operations that compiled code knows, at least for their common operands.
_OPCODES = {
    "addi": t.ADD,
    "subi": t.SUBTRACT,
    "muli": t.MULTIPLY,
    "andi": t.AND,
    "minsi": t.MINIMUM,
    "maxsi": t.MAXIMUM,
    "shrsi": t.SHIFT_RIGHT,
    **dict.fromkeys(("divsi", "divui", "floordivsi"), t.DIVIDE),
    **dict.fromkeys(("remsi", "remui"), t.REMAINDER),
    **dict.fromkeys(("extsi", "trunci", "index_cast"), t.ADD),  # of register 0, which is zero
    "cmpi eq": t.EQUAL,
    "cmpi ne": t.UNEQUAL,
    **dict.fromkeys(("cmpi slt", "cmpi sgt"), t.LESS),
    **dict.fromkeys(("cmpi sle", "cmpi sge"), t.AT_MOST),
}
_MIRRORED = ("cmpi sgt", "cmpi sge")
_REAL_OPCODES = {"addf": t.ADD_REALS, "subf": t.SUBTRACT_REALS, "mulf": t.MULTIPLY_REALS}


class CoreCode:
    """The instructions and the registers of all a stage's cores."""

    def __init__(self, device: Device, stage: Stage, locks: Locks, calls: Calls) -> None:
        self.instructions = Rows(t.CoreOp)
        self.sources: list[Statement | None] = []  # of each instruction
        self.operands: dict[int, list[int]] = {}  # the registers of each Let's and Call's arguments
        self.real_registers: set[int] = set()
        self.registers = [0]  # initial values
        self.scalar_buffers: set[int] = set()  # that are loaded or stored
        self._timing = device.timing.core
        self._locks = locks
        self._calls = calls
        self._buffers = stage.buffers
        self._buffer_numbers = {buffer.name: index for index, buffer in enumerate(stage.buffers)}
        self._constants = {0: 0}

    def add_core(self, actor: int, dataflow: Dataflow) -> int:
        """Lowers a core's program, and returns the address at which it starts."""
        self._actor, self._dataflow = actor, dataflow
        self._variables: dict[Var, int] = {}
        start = self.instructions.count
        self._block(dataflow.core.body)
        self._emit(None, t.CoreOp(t.END))
        return start

    def _block(self, body: Iterable[Statement]) -> None:
        for statement in body:
            match statement:
                case UseLock():
                    op = t.RELEASE if statement.action == "release" else t.ACQUIRE
                    use = self._locks.use(statement, self._actor)
                    self._emit(statement, t.CoreOp(op, a=use))
                case Call():
                    self._call(statement)
                case Let():
                    self._let(statement)
                case Load() | Store():
                    self._access(statement)
                case PutCascade() | GetCascade():
                    self._cascade_word(statement)
                case For():
                    self._loop(statement)
                case Switch():
                    self._switch(statement)

    def _call(self, call: Call) -> None:
        registers = [self._register(argument) for argument in call.args]
        choices = zip(registers, (self._choices(call, each) for each in call.args), strict=True)
        tile = self._dataflow.core.tile
        instruction = self._calls.add(tile, call.kernel, list(choices), self._register)
        self.operands[self._emit(call, instruction)] = registers

    def _cascade_word(self, word: PutCascade | GetCascade) -> None:
        if isinstance(word, PutCascade):
            op, lanes = t.PUT, [self._register(lane, word.type) for lane in word.lanes]
        else:
            real = word.type in FLOAT_TYPES
            op, lanes = t.GET, [self._define(result, real) for result in word.results]
        if word.type not in LANE_TYPES or len(lanes) > lanes_in_a_word(word.type):
            raise self._refusal(
                word, f"has {len(lanes)} lanes of {word.type}, which a word of the cascade has not"
            )
        self.operands[self._emit(word, t.CoreOp(op, self._timing.scalar_op_cycles))] = lanes

    def _let(self, let: Let) -> None:
        source = let.arg_type or let.type
        self._check(let, source)
        types = [source] * len(let.args)
        if let.op == "select":  # which may also choose between buffers
            types = ["i1", *[let.type if let.type in INTEGER_BITS | FLOAT_TYPES else "index"] * 2]
        registers = list(map(self._register, let.args, types))
        a, b, c = (*(registers[::-1] if let.op in _MIRRORED else registers), 0, 0)[:3]
        if let.op == "select":
            op = t.SELECT
        elif let.result in self._dataflow.from_data:
            op = t.MOVE  # takes the time, and has nothing to compute with
        elif source == "f32":
            op = _REAL_OPCODES.get(let.op, t.OTHER)
        else:
            op = t.OTHER if source == "i1" else _OPCODES.get(let.op, t.OTHER)
        bits = 64 if let.op == "select" else INTEGER_BITS.get(let.type, 64)
        half, mask = (0, -1) if bits == 64 else (0 if bits == 1 else 1 << bits - 1, (1 << bits) - 1)
        result = self._define(let.result, real=let.type in FLOAT_TYPES)
        cycles = self._timing.scalar_op_cycles
        instruction = t.CoreOp(op, cycles, result, a, b, c, half=half, mask=mask)
        self.operands[self._emit(let, instruction)] = registers

    def _check(self, let: Let, source: str) -> None:
        if operand_count(let.op) != len(let.args):
            raise self._refusal(let, f"has no scalar operation {let.op} of {len(let.args)} values")
        if let.op == "select":
            return
        for name in {let.type, source}.difference(INTEGER_BITS, FLOAT_TYPES):
            known = ", ".join([*INTEGER_BITS, *FLOAT_TYPES])
            raise self._refusal(let, f"computes in {name}, and scalar code has only {known}")
        if let.op != "bitcast" and takes_floats(let.op) != (source in FLOAT_TYPES):
            raise self._refusal(let, f"applies {let.op} to values of type {source}")

    def _access(self, access: Load | Store) -> None:
        choices = self._choices(access, access.buffer)
        buffer = self._one_form(access, [self._buffers[number] for number in choices])
        self.scalar_buffers.update(choices)
        instruction = t.CoreOp(
            cycles=self._timing.scalar_memory_cycles,
            a=self._register(access.buffer),
            b=self._flat_index(access, buffer.shape),
        )
        if isinstance(access, Load):
            instruction.op = t.LOAD
            instruction.c = t.POLL if self._dataflow.polls(access) else t.READ
            instruction.result = self._define(access.result, real=buffer.dtype.is_float)
        else:
            instruction.op = t.STORE
            scalar_type = buffer.dtype if buffer.dtype.is_float else "index"
            instruction.c = self._register(access.value, scalar_type)
        if self._dataflow.from_data.intersection(access.indices):
            instruction.op, instruction.result = t.MOVE, self._new_register()
        self._emit(access, instruction)

    def _one_form(self, access: Load | Store, buffers: Sequence[Buffer]) -> Buffer:
        first = buffers[0]
        if first.dtype.bits == 4 or first.dtype is DType.F16:
            raise self._refusal(
                access, f"has no scalar access to the {first.dtype} of {first.name}"
            )
        for other in buffers:
            if (other.shape, other.dtype) != (first.shape, first.dtype):
                fault = f"indexes {first.name} or {other.name}, which differ in shape or type"
                raise self._refusal(access, fault)
        return first

    def _flat_index(self, access: Load | Store, shape: Sequence[int]) -> int:
        """Address arithmetic is part of the access, and takes no time of its own."""
        flat = self._register(access.indices[0]) if shape else 0
        for index, size in zip(access.indices[1:], shape[1:], strict=True):
            for op, operand in ((t.MULTIPLY, size), (t.ADD, index)):
                result, b = self._new_register(), self._register(operand)
                self._emit(access, t.CoreOp(op, result=result, a=flat, b=b, mask=-1))
                flat = result
        return flat

    def _loop(self, loop: For) -> None:
        start, stop, step = map(self._register, (loop.start, loop.stop, loop.step))
        initial = [self._register(each.initial) for each in loop.carried]
        carried = [self._define(each.var) for each in loop.carried]
        counter = self._define(loop.var)
        self._move(loop, [counter, *carried], [start, *initial])
        enter = self._emit(loop, t.CoreOp(t.ENTER_LOOP, a=counter, b=stop, c=step))
        self._block(loop.body)
        proceed = self._new_register()
        if loop.proceed is not None:
            self._move(loop, [proceed], [self._register(loop.proceed, "i1")])
        following = [self._register(each.next) for each in loop.carried]
        if set(following).intersection(carried):  # they all change at once
            spare = [self._new_register() for _ in following]
            self._move(loop, spare, following)
            following = spare
        self._move(loop, carried, following)
        cycles = max(1, self._timing.loop_iteration_cycles)  # an endless loop must let time pass
        repeat = t.CoreOp(t.REPEAT_LOOP, cycles, a=counter, b=stop, c=step, target=enter + 1)
        exits = [enter]
        if loop.proceed is not None:
            test = t.CoreOp(t.JUMP_UNLESS_EQUAL, a=proceed, b=self._register(1))
            exits.append(self._emit(loop, test))
        self._emit(loop, repeat)
        for jump in exits:
            self._land(jump)
        self._variables.update(zip((each.result for each in loop.carried), carried, strict=True))

    def _switch(self, switch: Switch) -> None:
        selector = self._register(switch.selector)
        results = [self._new_register() for _ in switch.results]
        cycles = self._timing.scalar_op_cycles  # once, whichever branch is taken
        exits = []
        for value, branch in switch.cases:
            test = t.CoreOp(t.JUMP_UNLESS_EQUAL, cycles, a=selector, b=self._register(value))
            skip = self._emit(switch, test)
            self._block(branch.body)
            self._move(switch, results, list(map(self._register, branch.yields)))
            exits.append(self._emit(switch, t.CoreOp(t.JUMP)))
            self._land(skip)
            cycles = 0
        self._block(switch.default.body)
        self._move(switch, results, list(map(self._register, switch.default.yields)))
        for jump in exits:
            self._land(jump)
        self._variables.update(zip(switch.results, results, strict=True))

    def _move(self, source: Statement, targets: Sequence[int], origins: Sequence[int]) -> None:
        for target, origin in zip(targets, origins, strict=True):
            self._emit(source, t.CoreOp(t.MOVE, result=target, a=origin))
            if origin in self.real_registers:
                self.real_registers.add(target)

    def _land(self, jump: int) -> None:
        self.instructions[jump].target = self.instructions.count

    def _emit(self, source: Statement | None, instruction: t.CoreOp) -> int:
        self.sources.append(source)
        return self.instructions.add(instruction)

    def _choices(self, user: Statement, value: Value) -> list[int]:
        names = self._dataflow.buffers(value)
        if names and self._dataflow.may_be_number(value):
            raise self._refusal(user, f"uses a value that is either {names[0]} or a number")
        return [self._buffer_numbers[name] for name in names]

    def _register(self, value: Value, scalar_type: str | None = None) -> int:
        if isinstance(value, Var):
            return self._variables[value]
        if isinstance(value, BufferRef):
            return self._new_register(self._buffer_numbers[value.name])
        scalar_type = scalar_type or ("f32" if isinstance(value, float) else "index")
        if isinstance(value, float) and scalar_type not in FLOAT_TYPES:
            raise self._refusal(
                self._dataflow.core, f"has the float {value} where it needs an integer"
            )
        bits = encode(value, scalar_type)
        if scalar_type in FLOAT_TYPES:
            return self._new_register(bits, real=True)
        if bits not in self._constants:
            self._constants[bits] = self._new_register(bits)
        return self._constants[bits]

    def _define(self, variable: Var, real: bool = False) -> int:
        register = self._variables[variable] = self._new_register(real=real)
        return register

    def _new_register(self, initial: int = 0, real: bool = False) -> int:
        if real:
            self.real_registers.add(len(self.registers))
        self.registers.append(initial)
        return len(self.registers) - 1

    def _refusal(self, part: Located, fault: str) -> RefusedError:
        where = "" if part.line is None else f"line {part.line}: "
        return RefusedError(f"{where}core {self._dataflow.core.tile} {fault}")
