"""Flows, the DMA programs of tiles, and the host's sequence."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from aiesim.device.model import Device, Tile
from aiesim.mlir.patterns import fold_iteration
from aiesim.mlir.printing.registers import RegisterWriter
from aiesim.mlir.printing.scope import Region, SymbolTable, braced, label
from aiesim.mlir.register_map import CORE_CONTROL, CORE_ENABLE, WORD
from aiesim.mlir.spelling import DMA_OPS, MemRef, Verbatim, attributes, i32, symbol
from aiesim.program.fabric import Channel, Descriptor, Flow, Task, TokenRoute
from aiesim.program.model import Await, HostOp, ResetChannel, RestartCore, SetLock, Stage, WriteWord
from aiesim.program.nibbles import in_bytes
from aiesim.program.toolchain import token_route


def flow_lines(scope: SymbolTable, flow: Flow) -> list[str]:
    def port(channel: Channel) -> str:
        return f"{scope.tile(channel.tile)}, DMA : {channel.number}"

    route = attributes({"aiesim.route": _route(flow.links) or None})
    if flow.packet is None:
        first, *others = (f"aie.flow({port(flow.source)}, {port(d)})" for d in flow.destinations)
        return [first + route, *others]
    ports = [f"aie.packet_source<{port(flow.source)}>"]
    ports += [f"aie.packet_dest<{port(destination)}>" for destination in flow.destinations]
    return braced(f"aie.packet_flow({flow.packet})", ports, route)


def token_route_lines(scope: SymbolTable, routes: Sequence[TokenRoute]) -> Iterator[str]:
    """Writes each shim's own route too, ahead of those that end there.

    AMD's compiler would add it last. Its router then takes it for part of the last column's group
    of packet flows, and lets no two of this column's share a port beside it.
    """
    for shim, to_shim in groupby(routes, key=lambda route: route.shim):
        for route in (token_route(shim), *to_shim):
            yield from _token_route_lines(scope, route)


def _token_route_lines(scope: SymbolTable, route: TokenRoute) -> list[str]:
    ports = [
        f"aie.packet_source<{scope.tile(route.tile)}, TileControl : 0>",
        f"aie.packet_dest<{scope.tile(route.shim)}, South : 0>",
    ]
    extras = {"keep_pkt_header": True, "priority_route": True}
    path = {"aiesim.route": _route(route.links) or None}
    return braced(f"aie.packet_flow({route.packet})", ports, attributes(extras | path))


def _route(links: Sequence[tuple[Tile, Tile]]) -> str:
    """Gives the branches of the tree: `0,0 > 0,1 > 0,2; 0,1 > 1,1`."""
    paths: list[list[Tile]] = []
    for start, end in links:
        if not paths or paths[-1][-1] != start:
            paths.append([start])
        paths[-1].append(end)
    return "; ".join(" > ".join(f"{tile.col},{tile.row}" for tile in path) for path in paths)


def static_task_lines(scope: SymbolTable, device: Device, tasks: Sequence[Task]) -> Iterator[str]:
    """Writes one op for each tile. Tasks are numbered if that changes their order."""
    by_tile: dict[Tile, list[int]] = defaultdict(list)
    for index, task in enumerate(tasks):
        by_tile[task.channel.tile].append(index)
    grouped = [index for indices in by_tile.values() for index in indices]
    reordered = grouped != sorted(grouped)

    external = {}
    for task in tasks:
        for name in (d.buffer for d in task.chain if task.channel.tile.row == 0):
            if name in scope.tensors and name not in external:
                external[name] = value, type = scope.fresh(name), scope.tensors[name][1]
                yield f"{value} = aie.external_buffer{attributes({'sym_name': name})} : {type}"

    for tile, indices in by_tile.items():
        writer = _ChainWriter(Region(scope), external)
        body: list[str] = []
        for position, index in enumerate(indices):
            task = tasks[index]
            after = "^end" if index == indices[-1] else f"^task{position + 1}"
            repeat = f", repeat_count = {task.repeat - 1}" if task.repeat != 1 else ""
            chain = writer.as_written(task)
            pad_values = {descriptor.pad_value for descriptor in chain if descriptor.padding}
            pad_value = pad_values.pop() if len(pad_values) == 1 else 0  # the channel holds it
            chain = [replace(d, pad_value=0) for d in chain] if pad_value else chain
            extras = {
                "pad_value": i32(pad_value) if pad_value else None,
                "aiesim.order": index if reordered else None,
                "aiesim.issue_token": task.issue_token or None,
            }
            blocks = f"^task{position}_bd"
            channel = f"{task.channel.direction}, {task.channel.number}"
            body.append(f"aie.dma_start({channel}, {blocks}0, {after}{repeat}){attributes(extras)}")
            body += [
                label(f"{blocks}0:"),
                *writer.chain(task, chain, blocks, "aie.next_bd ^end"),
            ]
            body.append(label(f"{after}:"))
        head = f"{DMA_OPS[device.kind(tile)]}({scope.tile(tile)})"
        yield from braced(head, [*writer.region.constants(), *body, "aie.end"])


class _ChainWriter:
    def __init__(self, region: Region, tensors: dict[str, tuple[str, MemRef]]) -> None:
        self.region = region
        self._tensors = tensors

    def as_written(self, task: Task) -> list[Descriptor]:
        """Gives a task's descriptors in the elements of their buffers' types in the text."""
        packed = self.region.scope.packed if task.channel.tile.row == 0 else ()
        return [in_bytes(d) if d.buffer in packed else d for d in task.chain]

    def chain(self, task: Task, chain: Sequence[Descriptor], blocks: str, end: str) -> list[str]:
        """Writes the blocks of a chain, all but the first one's label."""
        lines = []
        for index, descriptor in enumerate(chain):
            if index:
                lines += [f"aie.next_bd {blocks}{index}", label(f"{blocks}{index}:")]
            if descriptor.acquire:
                lines.append(self.region.use_lock(descriptor.acquire))
            lines.append(self._descriptor(descriptor, on_shim=task.channel.tile.row == 0))
            if descriptor.release:
                lines.append(self.region.use_lock(descriptor.release))
        return [*lines, end if task.loop_to is None else f"aie.next_bd {blocks}{task.loop_to}"]

    def _descriptor(self, d: Descriptor, on_shim: bool) -> str:
        in_dram = d.buffer in self._tensors and (
            on_shim or d.buffer not in self.region.scope.buffers
        )
        value, type = self._tensors[d.buffer] if in_dram else self.region.scope.buffer(d.buffer)
        text = f"{value} : {type} offset = {d.offset} len = {d.length}"
        if d.dims:
            text += f" sizes = {[x.size for x in d.dims]} strides = {[x.stride for x in d.dims]}"
        if d.padding:
            pads = (f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in d.padding)
            text += f" pad [{', '.join(pads)}]"
        extras = {"bd_id": i32(d.id)}
        if d.pad_value:
            extras["pad_value"] = i32(d.pad_value)
        if d.iteration:
            steps = f"size = {d.iteration.size}, stride = {d.iteration.stride}, current = 0"
            extras["iteration"] = Verbatim(f"#aie.bd_iteration<{steps}>")
        if d.packet is not None:
            extras["packet"] = Verbatim(f"#aie.packet_info<pkt_type = 0, pkt_id = {d.packet}>")
        return f"aie.dma_bd({text}){attributes(extras)}"


def sequence_lines(
    scope: SymbolTable,
    device: Device,
    stage: Stage,
    parameters: Sequence[str],
    name: str | None = None,
) -> list[str]:
    """Writes a stage's host sequence. One with a `name` is for the driver to run."""
    writer = _SequenceWriter(scope, RegisterWriter(device, stage, is_driven=name is not None))
    body = [line for op in stage.sequence for line in writer.lines(op)]
    body += writer.free_all() if name else []
    arguments = ", ".join("{}: {}".format(*scope.tensors[tensor]) for tensor in parameters)
    head = "aie.runtime_sequence" + (f" {symbol(name)}" if name else "")
    return braced(f"{head}({arguments})", [*writer.region.constants(), *body])


class _SequenceWriter(_ChainWriter):
    """AMD's compiler wants a task awaited or freed before its descriptors are used again."""

    def __init__(self, scope: SymbolTable, registers: RegisterWriter) -> None:
        super().__init__(Region(scope), scope.tensors)
        self._registers = registers
        self._tasks = 0
        self._holders: dict[tuple[Tile, int], str] = {}
        self._live: set[str] = set()
        self._tokens: dict[Channel, deque[str | None]] = defaultdict(deque)

    def lines(self, op: HostOp) -> Iterator[str]:
        match op:
            case Task() if self._registers.takes(op):
                self._tokens[op.channel] += [None] * op.issue_token
                yield from self._registers.lines(op, self.region)
            case Task():
                yield from self._task(op)
            case Await():
                yield self._await(op.channel)
            case WriteWord() if op.mask != WORD:
                yield self._masked_write(op.word, op.value, op.mask, {"buffer": symbol(op.buffer)})
            case WriteWord():
                value = self.region.constant(op.value, "i32")
                yield f"aiex.npu.rtp_write({symbol(op.buffer)}, {op.word}, {value}) : i32"
            case SetLock():
                yield f"aiex.set_lock({self.region.scope.lock(op.lock)}, {op.value})"
            case ResetChannel(Channel(tile, direction, number)):
                where = f"{self.region.scope.tile(tile)}, {direction}, {number}"
                yield f"aiex.dma_channel_reset({where})"
            case RestartCore(tile):
                yield f"aiex.core_reset({self.region.scope.tile(tile)})"
                place = {"column": f"{tile.col} : i32", "row": f"{tile.row} : i32"}
                yield self._masked_write(CORE_CONTROL, CORE_ENABLE, CORE_ENABLE, place)

    def _masked_write(self, address: int, value: int, mask: int, place: dict[str, str]) -> str:
        operands = ", ".join(self.region.constant(n, "i32") for n in (address, value, mask))
        where = attributes({key: Verbatim(text) for key, text in place.items()})
        return f"aiex.npu.maskwrite32({operands}){where} : i32, i32, i32"

    def free_all(self) -> list[str]:
        """Frees the descriptors for the next sequence, as the compiler sees all of them as one."""
        holders = dict.fromkeys(name for name in self._holders.values() if name in self._live)
        return [f"aiex.dma_free_task({name})" for name in holders]

    def _task(self, task: Task) -> Iterator[str]:
        name, channel = self.region.fresh(f"task{self._tasks}"), task.channel
        self._tasks += 1
        for descriptor in task.chain:
            holder = self._holders.get((channel.tile, descriptor.id))
            if holder in self._live:
                self._live.remove(holder)
                yield f"aiex.dma_free_task({holder})"
            self._holders[channel.tile, descriptor.id] = name
        self._live.add(name)
        if task.issue_token:
            self._tokens[channel].append(name)

        body = self.chain(
            task, [fold_iteration(d) for d in self.as_written(task)], "^bd", "aie.end"
        )
        if task.loop_to == 0:  # an entry block cannot be a branch's target
            body = ["aie.next_bd ^bd0", label("^bd0:"), *body]
        extras = {
            "issue_token": task.issue_token or None,
            "repeat_count": i32(task.repeat - 1) if task.repeat != 1 else None,
        }
        where = f"{self.region.scope.tile(channel.tile)}, {channel.direction}, {channel.number}"
        yield from braced(f"{name} = aiex.dma_configure_task({where})", body, attributes(extras))
        yield f"aiex.dma_start_task({name})"

    def _await(self, channel: Channel) -> str:
        tokens = self._tokens[channel]
        task = tokens.popleft() if tokens else None
        if task in self._live:
            self._live.remove(task)
            return f"aiex.dma_await_task({task})"
        numbers = (*channel.tile, int(channel.direction == "MM2S"), channel.number, 1, 1)
        operands = ", ".join(self.region.constant(number, "i32") for number in numbers)
        return f"aiex.npu.sync({operands}) : {', '.join(['i32'] * len(numbers))}"
