from collections import Counter
from dataclasses import replace

import pytest

from aiesim.device.loading import load_device
from aiesim.device.model import Ports, Tile
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.fabric import Channel, Flow
from aiesim.program.model import Program, Stage
from aiesim.program.ports import Network, assign_ports
from aiesim.program.routing import route
from aiesim.verifier import verify

NPU1 = load_device("npu1")
ONE_COLUMN = replace(NPU1, columns=1, shim_dma_columns=(0,))


def flow(source, *destinations, packet=None):
    """Each end is (column, row, channel)."""
    ends = tuple(Channel(Tile(col, row), "S2MM", number) for col, row, number in destinations)
    return Flow(Channel(Tile(*source[:2]), "MM2S", source[2]), ends, packet)


def routed(device, flows, **options):
    result = route(device, flows, **options)
    verify(Program(device, (), (Stage("routes", flows=result),)))
    assert [replace(each, links=()) for each in result] == [replace(f, links=()) for f in flows]
    return result


def matmul_flows(device, rows, cols):
    """Broadcasts along rows and columns from the shim DMA columns, and results back to them."""
    hubs = device.shim_dma_columns[: max(1, len(device.shim_dma_columns) * cols // device.columns)]
    hub_row = min(1, device.mem_rows)
    core_rows = range(device.first_core_row, device.first_core_row + rows)
    flows = []
    for index, row in enumerate(core_rows):
        source = (hubs[index * len(hubs) // rows], hub_row, 0)
        flows.append(flow(source, *((col, row, 0) for col in range(cols))))
    served = Counter()
    for col in range(cols):
        hub = hubs[col * len(hubs) // cols]
        turn = served[hub]
        served[hub] += 1
        column = [(col, row, 1) for row in core_rows]
        if device.mem_rows:
            flows.append(flow((hub, hub_row, 1 + turn), *column))
        else:
            flows.append(flow((hub, hub_row, 1), *column, packet=turn))
        for index, row in enumerate(core_rows):
            if rows <= 4 and device.name.startswith("npu"):
                flows.append(flow((col, row, 0), (hub, hub_row, index)))
            else:
                inlet = turn % device.spec(Tile(hub, hub_row)).dma.s2mm_channels
                flows.append(flow((col, row, 0), (hub, hub_row, inlet), packet=index))
    return flows


@pytest.mark.parametrize(
    ("name", "rows", "cols"),
    [("npu1", 1, 1), ("npu1", 4, 4), ("npu2", 4, 8), ("ve2802", 8, 38), ("vc1902", 8, 50)],
)
def test_whole_arrays_route(name, rows, cols):
    device = load_device(name)
    flows = routed(device, matmul_flows(device, rows, cols), exclusive=True)
    assert all(each.links for each in flows)


def test_a_broadcast_is_one_tree():
    (tree,) = routed(NPU1, [flow((1, 1, 0), *((col, 3, 0) for col in range(4)))])
    steps = [((1, 1), (1, 2)), ((1, 2), (1, 3)), ((1, 3), (0, 3)), ((1, 3), (2, 3))]
    assert list(tree.links) == [*steps, ((2, 3), (3, 3))]


def test_mem_tiles_are_joined_through_another_row():
    (path,) = routed(NPU1, [flow((0, 1, 0), (1, 1, 0))])
    assert len(path.links) == 3


def test_a_full_link_is_gone_around():
    sources = [(0, 2 + i // 2, i % 2) for i in range(5)]
    result = routed(NPU1, [flow(source, (0, 1, i)) for i, source in enumerate(sources)])
    entries = Counter(each.links[-1][0] for each in result)
    assert entries == {Tile(0, 2): 4, Tile(0, 0): 1}


def with_ports(device, ports):
    return replace(device, core_tile=replace(device.core_tile, ports=ports))


def test_an_early_flow_gives_way_to_one_that_has_no_choice():
    device = with_ports(NPU1, Ports(north=1, south=0, east=1, west=0))
    free, bound = flow((0, 2, 0), (1, 3, 0)), flow((0, 2, 1), (0, 3, 0))
    assert routed(device, [free])[0].links[0] == ((0, 2), (0, 3))
    assert routed(device, [free, bound])[0].links[0] == ((0, 2), (1, 2))


def test_given_routes_are_kept_and_counted():
    device = with_ports(NPU1, Ports(north=1, south=0, east=1, west=0))
    given = replace(flow((0, 2, 1), (0, 3, 0)), links=((Tile(0, 2), Tile(0, 3)),))
    kept, other = routed(device, [given, flow((0, 2, 0), (1, 3, 0))])
    assert kept == given
    assert given.links[0] not in other.links


def ports_into_mem_tile(device, flows, **options):
    assigned = assign_ports(Network.of(device), routed(device, flows, **options))
    return assigned[Tile(0, 2), Tile(0, 1)]


def results(*ends):
    """A packet flow from a core channel of column 0 for each (mem tile channel, id)."""
    return [flow((0, 2 + i // 2, i % 2), (0, 1, to), packet=id) for i, (to, id) in enumerate(ends)]


def test_each_family_of_packet_flows_has_a_port():
    flows = results((0, 0), (1, 1), (0, 2), (2, 3))
    assert ports_into_mem_tile(NPU1, flows) == [[0, 2], [1], [3]]


def test_strangers_go_around_before_they_share():
    ports = ports_into_mem_tile(NPU1, results(*((i, i) for i in range(5))))
    assert list(map(len, ports)) == [1, 1, 1, 1]


def test_strangers_share_only_when_allowed_and_with_different_ids():
    device = with_ports(ONE_COLUMN, Ports(north=6, south=2, east=0, west=0))
    flows = results((0, 7), (1, 8), (2, 7))
    assert ports_into_mem_tile(device, flows) == [[0], [1, 2]]
    with pytest.raises(CapacityError, match="needs 3 stream ports and has 2"):
        route(device, flows, exclusive=True)
    with pytest.raises(CapacityError, match="needs 3 stream ports and has 2"):
        route(device, results((0, 7), (1, 7), (2, 7)))


def test_a_port_has_only_so_many_packet_rules():
    flows = [flow((0, 2, 0), (0, 1, i), packet=i) for i in range(5)]
    assert ports_into_mem_tile(NPU1, flows) == [[0, 1, 2, 3], [4]]


def test_too_many_flows_name_the_link():
    flows = [flow((0, 2 + i // 2, i % 2), (0, 1, i)) for i in range(5)]
    need = r"link from tile \(0, 2\) to tile \(0, 1\) needs 5 stream ports and has 4"
    with pytest.raises(CapacityError, match=need):
        route(ONE_COLUMN, flows)


def test_an_unreachable_tile_is_refused():
    with pytest.raises(CapacityError, match="no chain of stream ports"):
        route(with_ports(NPU1, Ports(1, 0, 0, 0)), [flow((0, 3, 0), (0, 2, 0))])
    with pytest.raises(RefusedError, match=r"uses tile \(9, 2\)"):
        route(NPU1, [flow((0, 2, 0), (9, 2, 0))])
