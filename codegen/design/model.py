"""A design: a workload, the device that runs it, and a schedule."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from aiesim.arrays import Array
from aiesim.device.loading import builtin_names, device_to_dict, load_device
from aiesim.device.model import Device
from aiesim.documents.model import Document, KeyPath, suggestion
from aiesim.errors import RefusedError
from codegen.design.format import DEFAULT_DEVICE, VERSION, WrittenDesign, read_design_file, to_plain
from codegen.design.overrides import apply_overrides
from codegen.frontends.translation import Translation
from codegen.mistakes import KeyedError
from codegen.schedule import Schedule
from codegen.workload.model import Workload
from codegen.workload.reading import read_spec
from codegen.workload.sizes import build_workload, sizes_from_shapes
from codegen.workload.spec import WorkloadSpec


@dataclass(frozen=True)
class Design:
    """A workload, a device to run it on, and a schedule. `load_design` makes one."""

    device: Device
    spec: WorkloadSpec
    schedule: Schedule
    origin: Document = field(compare=False, repr=False)  # where each key was written
    # Of a design that was translated: the arrays of inputs that its file holds, arguments that it
    # does not need, and what to know of it.
    constants: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)
    unread: tuple[str, ...] = field(default=(), compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)

    def workload(self, sizes: Mapping[str, int] | None = None) -> Workload:
        """Gives the workload, with `sizes` for the dims whose size is null."""
        with self.placing_errors():
            return build_workload(self.spec, sizes)

    def with_shapes(
        self, shapes: Mapping[str, Sequence[int]], sizes: Mapping[str, int] | None = None
    ) -> Design:
        """This design with its null sizes taken from the shapes of inputs, and from `sizes`."""
        with self.placing_errors():
            read = {name: shape for name, shape in shapes.items() if name not in self.unread}
            known = sizes_from_shapes(self.spec, read, sizes)
        return replace(self, spec=replace(self.spec, dims={**self.spec.dims, **known}))

    def with_overrides(self, overrides: Mapping[str, object]) -> Design:
        """This design with changes such as `{"schedule.tile.m": 32, "device.columns": 2}`."""
        changed = build_design(replace(self.origin, data=self.to_dict()), Path(), overrides)
        return replace(
            changed, constants=self.constants, unread=self.unread, warnings=self.warnings
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data that needs no other file, and that loads back to an equal design."""
        return {
            "version": VERSION,
            "device": _describe(self.device),
            "workload": to_plain(self.spec),
            "schedule": to_plain(self.schedule),
        }

    def error(self, keys: KeyPath, problem: str) -> RefusedError:
        """Gives a refusal that gives the file and the line of a key."""
        return self.origin.error(keys, problem)

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Gives the file and the line to mistakes that are found by key."""
        try:
            yield
        except KeyedError as error:
            raise self.error(error.path, error.problem) from None


def require_design(given: object) -> None:
    """A public function may be given the name of a file by mistake."""
    if not isinstance(given, Design):
        kind = type(given).__name__
        raise RefusedError(f"expected a design, not a {kind}; codegen.load_design gives one")


def build_design(document: Document, folder: Path, overrides: Mapping[str, object]) -> Design:
    """Checks all that can be checked while sizes may be open. Device files start from `folder`."""
    document = apply_overrides(document, overrides)
    written = read_design_file(document)
    device = load_device(document.part("device"), folder)
    design = Design(device, written.workload, written.schedule, document)
    with design.placing_errors():
        used = read_spec(design.spec).used_dims()
        sizes_from_shapes(design.spec, {})
    for dim in design.spec.dims:
        if dim not in used and f"workload.dims.{dim}" in overrides:
            problem = f"no tensor has the dim {dim}; {suggestion(dim, used)}"
            raise design.error(("workload", "dims", dim), problem)
    return design


def chosen_device(overrides: Mapping[str, object]) -> Device:
    """Gives the device of a translated design, which a front end needs beforehand."""
    own = {key: value for key, value in overrides.items() if key.partition(".")[0] == "device"}
    document = apply_overrides(Document({"device": DEFAULT_DEVICE}, ""), own)
    return load_device(document.part("device"))


def translated_design(
    translation: Translation, source: str, overrides: Mapping[str, object]
) -> Design:
    """Makes a design of what a front end has built, with its constants prepacked."""
    spec = translation.builder.spec()
    constants = {name: each for name, each in translation.constants.items() if name in spec.inputs}
    shared = {entry.same_as for entry in spec.inputs.values()}
    schedule = Schedule(prepacked=tuple(name for name in constants if name not in shared))
    written = to_plain(WrittenDesign(device=DEFAULT_DEVICE, workload=spec, schedule=schedule))
    places: dict[KeyPath, str] = {
        ("workload", section, name): translation.places.get(name, source)
        for section, name, _ in spec.entries()
    }
    design = build_design(Document(written, source, places), Path(), overrides)
    return replace(
        design, constants=constants, unread=translation.unread, warnings=translation.warnings
    )


def _describe(device: Device) -> str | dict[str, Any]:
    """Gives a built-in device's name, what differs from that device, or else everything."""
    if device.name not in builtin_names():
        return device_to_dict(device)
    if device == load_device(device.name):
        return device.name
    return device_to_dict(device, base=device.name)
