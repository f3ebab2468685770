"""Words in transit: what the switches and the cascades hold, which is in no tile's memory."""

from __future__ import annotations

from aiesim.device.model import Tile
from aiesim.engine import tables as t
from aiesim.engine.rules.cores import CASCADE_WORD_BYTES
from aiesim.program.model import Stage


class Transit:
    """Lists the rings that the datapath adds after a stage's own buffers and descriptors."""

    def __init__(self) -> None:
        self.ring_words: list[int] = []

    def add(self, words: int) -> int:
        self.ring_words.append(max(1, words))
        return len(self.ring_words) - 1


class Cascades:
    """Each has a ring for its words in flight, and a staging buffer for the kernel at each end."""

    def __init__(self, stage: Stage, transit: Transit, depth: int) -> None:
        self._stage, self._transit, self._depth = stage, transit, depth
        self.rings = [transit.add(0) for _ in range(3 * len(stage.cascades))][::3]
        self.outgoing = {each.source: number for number, each in enumerate(stage.cascades)}
        self.incoming = {each.target: number for number, each in enumerate(stage.cascades)}
        self.make_room(1)

    def staging(self, tile: Tile, puts: bool) -> int:
        """Gives the buffer that a kernel is given in place of its core's cascade."""
        number = (self.outgoing if puts else self.incoming).get(tile)
        if number is None:
            return t.NONE  # the call fails when it is reached
        return len(self._stage.buffers) + self.rings[number] + (1 if puts else 2)

    def make_room(self, words: int) -> None:
        """Lets every cascade carry a call of so many words, beside the call at its other end."""
        sizes = self._transit.ring_words
        for ring in self.rings:
            for at, need in enumerate((2 * words + self._depth, words, words), ring):
                sizes[at] = max(sizes[at], need * CASCADE_WORD_BYTES // 4)

    def install(self, machine: t.Machine, first_ring: int) -> None:
        """A tile without a core neither gets nor puts, as the host does not."""
        cores = {core.tile: at for at, core in enumerate(self._stage.cores, machine.first_core)}
        for tile, index in cores.items():
            machine.actors[index].cascade_in = self.incoming.get(tile, t.NONE)
            machine.actors[index].cascade_out = self.outgoing.get(tile, t.NONE)
        rows = [
            t.CascadeRow(
                cores.get(each.source, t.HOST), cores.get(each.target, t.HOST), ring=first_ring + at
            )
            for each, at in zip(self._stage.cascades, self.rings, strict=True)
        ]
        machine.cascades = (t.CascadeRow * len(rows))(*rows)
        machine.cascade_depth = self._depth
