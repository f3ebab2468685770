"""The array's grid in one stage: which tiles work, how hard, and what each link carries."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aiesim.device.model import Tile, TileKind
from aiesim.report.model import Report, StageReport
from visualizations import palette
from visualizations.text import size, whole_percent
from visualizations.views.stages import by_stage

WHOLE_COLUMNS = 8  # a wider device is cropped to the columns in use
LABELLED_COLUMNS = 12  # a wider grid has no room for numbers

# Lengths are in grid units: tile (col, row) is centred on the point (col, row).
LABELLED_TILE = 0.46
DENSE_TILE = 0.54


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float
    height: float
    angle: int = 0
    on_tile: bool = False


@dataclass(frozen=True)
class Cell:
    tile: Tile
    kind: TileKind
    used: bool
    idle: bool  # a core that was asked for or is configured, and has no work
    load: float | None  # a core's busy share of the stage
    crossed: bool  # whether a stream passes through its switch

    @property
    def title(self) -> str:
        name = f"{self.kind} tile {self.tile}"
        if self.load is not None:
            return f"{name}, {self.text} busy"
        if self.idle:
            return f"{name}, without work in this stage"
        return name if self.used else f"{name}, {'passes streams on' if self.crossed else 'unused'}"

    @property
    def text(self) -> str:
        if self.load is not None:
            return whole_percent(self.load)
        return "idle" if self.idle else self.kind if self.used else "via" * self.crossed

    @property
    def colour(self) -> str:
        if self.load is not None:
            return palette.blend(palette.LOAD_RAMP, self.load)
        if self.idle:
            return palette.LOAD_RAMP[0]
        return palette.TILES[self.kind] if self.used or self.crossed else "#ffffff"


@dataclass(frozen=True)
class Link:
    source: Tile
    target: Tile
    bytes: int
    share: float  # of the busiest link's bytes, in any stage
    ports: int
    of_capacity: float | None  # the share of what all its ports could carry during the stage
    of_one_port: float  # the same, of its busiest stream and that stream's port

    @property
    def colour(self) -> str:
        return palette.blend(palette.TRAFFIC_RAMP, self.share)

    def arrow(self, tile_size: float) -> list[tuple[float, float]]:
        """Outlines the link between two tiles. It keeps right, so that a two-way pair parts."""
        start, tip = tile_size / 2 + 0.02, 1 - tile_size / 2 - 0.02
        lane = 0.075 if tile_size == LABELLED_TILE else 0.15
        neck, half = tip - 1.5 * lane, lane * (0.16 + 0.5 * self.share)
        side = [(start, half), (neck, half), (neck, half + 0.4 * lane)]
        outline = [*side, (tip, 0), *((along, -right) for along, right in reversed(side))]
        return [self._point(along, lane + right) for along, right in outline]

    @property
    def label(self) -> Label:
        upright = self.source.col == self.target.col
        x, y = self._point(0.5, 0.21)
        return Label(size(self.bytes), x, y, 0.105, 90 if upright else 0)

    @property
    def beside(self) -> tuple[float, float]:
        """Gives the free spot between four tiles that lies to the right of the arrow."""
        return self._point(0.5, 0.52)

    def _point(self, along: float, right: float) -> tuple[float, float]:
        dx, dy = self.target.col - self.source.col, self.target.row - self.source.row
        return self.source.col + dx * along + dy * right, self.source.row + dy * along - dx * right


@dataclass(frozen=True)
class Grid:
    columns: range
    rows: range
    cells: list[Cell]
    links: list[Link]  # the busiest first

    @property
    def labelled(self) -> bool:
        return len(self.columns) <= LABELLED_COLUMNS

    @property
    def tile_size(self) -> float:
        return LABELLED_TILE if self.labelled else DENSE_TILE

    def labels(self) -> Iterator[Label]:
        """Yields the numbers of the columns and rows, and of links and tiles if they fit."""
        height = 0.125 if self.labelled else 0.44
        margin = 0.38 + height
        yield from (Label(str(col), col, -margin, height) for col in self.columns)
        yield from (Label(str(row), self.columns.start - margin, row, height) for row in self.rows)
        if self.labelled:
            yield from (link.label for link in self.links)
            titled = (cell for cell in self.cells if cell.text)
            yield from (Label(cell.text, *cell.tile, height, on_tile=True) for cell in titled)


def grid(report: Report, stage: int) -> Grid:
    return grids(report)[stage]


def grids(report: Report) -> list[Grid]:
    """Gives a grid for each stage, all with the same extent and the same scale of traffic."""
    busiest = max((link.bytes for link in report.links), default=0)
    columns, rows = _extent(report)
    tiles = [Tile(col, row) for col in columns for row in rows]
    return [
        Grid(columns, rows, _cells(part, stage, tiles), _links(part, stage, busiest))
        for stage, part in zip(report.stages, by_stage(report), strict=True)
    ]


def _links(part: Report, stage: StageReport, busiest: int) -> list[Link]:
    port_bytes = max(stage.cycles, 1) * part.device.stream_bytes_per_cycle
    links = [
        Link(
            each.source,
            each.target,
            each.bytes,
            each.bytes / busiest,
            each.ports,
            each.bytes / (port_bytes * each.ports) if each.ports else None,
            each.busiest_stream_bytes / port_bytes,
        )
        for each in part.links
        if each.bytes
    ]
    return sorted(links, key=lambda link: (link.of_capacity or 0, link.bytes), reverse=True)


def _cells(part: Report, stage: StageReport, tiles: list[Tile]) -> list[Cell]:
    cycles = max(stage.cycles, 1)
    kinds, idle = part.device.row_kinds, set(stage.idle_cores)
    cores = (each for each in part.activity if each.kind == "core" and each.tile not in idle)
    loads = {each.tile: each.busy / cycles for each in cores}
    used = {each.tile for each in part.activity} | {buffer.tile for buffer in part.buffers}
    crossed = {end for link in part.links if link.bytes for end in (link.source, link.target)}
    return [Cell(t, kinds[t.row], t in used, t in idle, loads.get(t), t in crossed) for t in tiles]


def key(grids: Iterable[Grid]) -> dict[str, str]:
    """Colours for the lightest link, a middle one and the heaviest, and for the cores' loads."""
    scale = {link.bytes: link.colour for each in grids for link in each.links}
    amounts = sorted(scale)
    samples = (amounts[0], amounts[len(amounts) // 2], amounts[-1]) if amounts else ()
    links = {size(amount): scale[amount] for amount in samples}
    return links | dict(zip(("0% busy", "100% busy"), palette.LOAD_RAMP, strict=True))


def _extent(report: Report) -> tuple[range, range]:
    """Gives the columns and rows to show, the same in every stage."""
    device = report.device
    tiles = {end for link in report.links for end in (link.source, link.target)}
    tiles |= {buffer.tile for buffer in report.buffers}
    tiles |= {tile for stage in report.stages for tile in stage.idle_cores}
    if device.columns <= WHOLE_COLUMNS or not tiles:
        return range(device.columns), range(len(device.row_kinds))
    columns = range(min(tile.col for tile in tiles), max(tile.col for tile in tiles) + 1)
    return columns, range(max(tile.row for tile in tiles) + 1)
