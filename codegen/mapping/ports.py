"""Sharing a core's two input channels among all the tensors that a stage reads."""

from __future__ import annotations

from dataclasses import replace

from codegen.graph.model import LEFT, RIGHT
from codegen.mapping.indexing import only
from codegen.mapping.plan import INPUT_PORTS, Fifo, Local, Plan

# Inputs that no block changes get a channel to themselves, once they are this share of the rest.
_WORTH_KEEPING = 1 / 8


def assign_ports(plan: Plan) -> Plan:
    """Give each input its FIFO: an operand's own side, and the epilogue's inputs behind them."""
    inputs = [local for local in plan.locals if local.backing and not local.fifo]
    stepped = [local for local in inputs if local.use and local.use.operand]
    if plan.group.roles["K"]:
        fifos = _operand_fifos(plan, stepped)
        leaders = {
            fifo: [local for local in stepped if fifos[local.name] == fifo]
            for fifo in fifos.values()
        }
        later = (local for local in inputs if local.name not in fifos)
        fifos |= {local.name: _epilogue_fifo(plan, local, leaders) for local in later}
    else:
        fifos = _pointwise_fifos(plan, inputs)
    placed = (replace(e, fifo=fifos[e.name]) if e.name in fifos else e for e in plan.locals)
    return replace(plan, locals=tuple(placed))


def _operand_fifos(plan: Plan, inputs: list[Local]) -> dict[str, Fifo]:
    roles = plan.group.roles

    def changes(local: Local) -> bool:
        return not {*roles["K"]}.isdisjoint(local.dims)

    if plan.group.tile_products:  # keys and values go to the same cores, and queries to others
        is_key = {e.name: changes(e) and {*roles["M"]}.isdisjoint(e.dims) for e in inputs}
        ports = {name: RIGHT if key else LEFT for name, key in is_key.items()}
    elif plan.group.products:
        ports = {e.name: e.use.operand.side for e in inputs if e.use and e.use.operand}
    else:
        ports = _balanced(sorted(inputs, key=lambda local: -local.nbytes))
    stepping = {ports[local.name] for local in inputs if changes(local)}
    return {name: Fifo(e, "step" if e in stepping else "held") for name, e in ports.items()}


def _epilogue_fifo(plan: Plan, local: Local, leaders: dict[Fifo, list[Local]]) -> Fifo:
    """Gives an epilogue input a free channel, or that of the operand that goes to its cores."""
    stepping = {fifo.port for fifo in leaders if fifo.arrival == "step"}
    if free := [port for port in INPUT_PORTS if port not in stepping]:
        return Fifo(free[-1], "private")
    tiling, dims = plan.tiling, {}
    for port in (RIGHT, LEFT):
        operands = leaders[Fifo(port, "step")]
        if not any(e.use and e.use.tensor in plan.choice.on_chip for e in operands):
            dims[port] = {dim for each in operands for dim in each.dims}
    varies = {digit.dim for digit in only(tiling.rows + tiling.columns, local.dims)}
    if shared := [port for port in dims if varies <= dims[port]]:
        return Fifo(shared[0], "shared")
    # AMD's router can add a packet for each core only to a stream that stays in its column.
    in_columns = (port for port in dims if {digit.dim for digit in tiling.columns} <= dims[port])
    return Fifo(next(in_columns, RIGHT), "private")


def _pointwise_fifos(plan: Plan, inputs: list[Local]) -> dict[str, Fifo]:
    """Deals out a pointwise stage's inputs. Large constants, as of a norm, come just once."""
    moving = {loop.dim for loop in plan.tiling.block_loops if len(loop.starts) > 1}
    dealt = {digit.dim for digit in plan.tiling.rows + plan.tiling.columns}
    constant = [e for e in inputs if moving.isdisjoint(e.dims) and (moving or dealt - {*e.dims})]
    kept, total = (sum(local.nbytes for local in each) for each in (constant, inputs))
    if kept == total or kept < (0 if plan.group.whole else _WORTH_KEEPING) * total or not kept:
        return {name: Fifo(port, "private") for name, port in _balanced(inputs).items()}
    once, private = Fifo(RIGHT, "once"), Fifo(LEFT, "private")
    return {local.name: once if local in constant else private for local in inputs}


def _balanced(inputs: list[Local]) -> dict[str, int]:
    """Gives each input in turn the channel that has the fewest bytes so far."""
    nbytes = dict.fromkeys(INPUT_PORTS, 0)
    ports = {}
    for local in inputs:
        ports[local.name] = port = min(nbytes, key=nbytes.__getitem__)
        nbytes[port] += local.nbytes
    return ports
