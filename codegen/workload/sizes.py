"""Binds a workload's sizes, and checks what depends on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from numbers import Integral

from aiesim.documents.model import KeyPath, suggestion
from aiesim.errors import RefusedError
from codegen.mistakes import WorkloadError
from codegen.workload.model import Ref, Tensor, Workload, walk
from codegen.workload.printing import show_affine
from codegen.workload.reading import read_spec
from codegen.workload.spec import TensorSpec, WorkloadSpec

MAX_SIZE = 2**31 - 1
MAX_ELEMENTS = 2**40


def build_workload(spec: WorkloadSpec, sizes: Mapping[str, int] | None = None) -> Workload:
    """Gives the workload, with `sizes` for the dims that `spec` leaves open."""
    known = sizes_from_shapes(spec, {}, sizes)
    builder = read_spec(spec, known)
    unbound = [dim for dim in builder.used_dims() if dim not in known]
    if unbound:
        raise WorkloadError(
            ("dims", unbound[0]),
            f"no size is known for {', '.join(unbound)}; give the array or the --shape of an input "
            f"that has it, or --set workload.dims.{unbound[0]}=SIZE",
        )
    workload = builder.workload()
    for section, name, entry in spec.entries():
        _check_extent((section, name), entry, known)
        _check_subscripts((section, name, "value"), workload.tensors[name], workload)
    return workload


def sizes_from_shapes(
    spec: WorkloadSpec,
    shapes: Mapping[str, Sequence[int]],
    sizes: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """Gives every size that `spec`, `sizes` or the shape of an input gives. They must agree."""
    _check_same_as(spec)
    known = _merged_sizes(spec, sizes or {})
    sources = dict.fromkeys(known, "the design")
    for name, shape in shapes.items():
        if name not in spec.inputs:
            raise RefusedError(f"there is no input {name}; {suggestion(name, spec.inputs)}")
        if original := spec.inputs[name].same_as:
            raise RefusedError(f"input {name} is the same as {original}; give only that")
        dims = spec.inputs[name].dims
        mismatch = (
            f"input {name} has the shape {_text(shape)}, but needs "
            f"{_text([known.get(dim, '?') for dim in dims])} for its dims [{', '.join(dims)}]"
        )
        if len(shape) != len(dims):
            raise RefusedError(mismatch)
        for dim, size in zip(dims, shape, strict=True):
            source = sources.setdefault(dim, f"input {name}")
            if known.setdefault(dim, _checked_size(dim, size)) != size:
                fits_reversed = [known.get(dim) for dim in reversed(dims)] == list(shape)
                hint = "; if it is stored transposed, reverse its dims" if fits_reversed else ""
                raise RefusedError(f"{mismatch}: {source} makes {dim} {known[dim]}{hint}")
    _share_sizes(spec, known)
    return known


def _check_same_as(spec: WorkloadSpec) -> None:
    originals = {name: entry for name, entry in spec.inputs.items() if entry.same_as is None}
    for name, entry in spec.inputs.items():
        keys = ("inputs", name, "same_as")
        if entry.same_as is None:
            continue
        if entry.same_as not in originals:
            hint = suggestion(entry.same_as, originals)
            raise WorkloadError(keys, f"{entry.same_as} is not an input with its own array; {hint}")
        original = originals[entry.same_as]
        if (len(entry.dims), entry.dtype) != (len(original.dims), original.dtype):
            problem = f"{name} must have the type of {entry.same_as}, and as many dims"
            raise WorkloadError(keys, problem)


def _share_sizes(spec: WorkloadSpec, known: dict[str, int]) -> None:
    """Inputs that are the same array have the same shape."""
    pairs = [
        (name, pair[::direction])
        for name, entry in spec.inputs.items()
        if entry.same_as is not None
        for pair in zip(entry.dims, spec.inputs[entry.same_as].dims, strict=True)
        for direction in (1, -1)
    ]
    count = None
    while count != len(known):
        count = len(known)
        for name, (dim, other) in pairs:
            if dim in known and known.setdefault(other, known[dim]) != known[dim]:
                problem = f"{dim} is {known[dim]} and {other} is {known[other]}; they must be equal"
                raise WorkloadError(("inputs", name, "same_as"), problem)


def _overlapping_axis(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """Gives an axis whose stride falls within the span of the axes of smaller stride, if any."""
    span = 1
    for axis in sorted(range(len(shape)), key=lambda axis: (strides[axis], -axis)):
        if shape[axis] > 1 and strides[axis] < span:
            return axis
        span += (shape[axis] - 1) * strides[axis]
    return None


def _merged_sizes(spec: WorkloadSpec, sizes: Mapping[str, int]) -> dict[str, int]:
    known = {dim: _checked_size(dim, size) for dim, size in spec.dims.items() if size is not None}
    for dim, size in sizes.items():
        if dim not in spec.dims:
            raise RefusedError(f"there is no dim {dim} to size; {suggestion(dim, spec.dims)}")
        if known.setdefault(dim, _checked_size(dim, size)) != size:
            problem = f"{dim} is {known[dim]} here, and cannot be sized {size}; make it null"
            raise WorkloadError(("dims", dim), problem)
    return known


def _checked_size(dim: str, size: object) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or not 1 <= int(size) <= MAX_SIZE:
        problem = f"the size of {dim} is {size!r}; it must be a whole number from 1 to {MAX_SIZE:,}"
        raise WorkloadError(("dims", dim), problem)
    return int(size)


def _check_extent(keys: KeyPath, entry: TensorSpec, sizes: dict[str, int]) -> None:
    shape = [sizes[dim] for dim in entry.dims]
    elements = prod(shape)
    if entry.strides is not None:
        _check_strides((*keys, "strides"), entry.dims, shape, entry.strides)
        elements = 1 + sum((n - 1) * step for n, step in zip(shape, entry.strides, strict=True))
    if elements > MAX_ELEMENTS:
        problem = f"{keys[-1]} spans {elements:,} elements; the limit is {MAX_ELEMENTS:,}"
        raise WorkloadError(keys, problem)


def _check_subscripts(keys: KeyPath, tensor: Tensor, workload: Workload) -> None:
    for node in walk(tensor.value) if tensor.value else ():
        if not isinstance(node, Ref) or node.subscripts is None:
            continue
        for dim, subscript in zip(workload.tensors[node.name].dims, node.subscripts, strict=True):
            (least, most), size = workload.extent(subscript), workload.sizes[dim]
            subject = f"the subscript {show_affine(subscript)} of {node.name}"
            if most < 0 or least >= size:
                raise WorkloadError(
                    keys,
                    f"{subject} is always beyond the edge; positions along {dim} are from 0 to "
                    f"{size - 1}, and none counts from the end",
                )
            steps = [abs(factor) for _, factor in subscript.terms]
            if (reach := max(-least, most, *steps)) > MAX_SIZE:
                raise WorkloadError(keys, f"{subject} reaches {reach:,}; the limit is {MAX_SIZE:,}")


def _check_strides(
    keys: KeyPath, dims: tuple[str, ...], shape: list[int], strides: tuple[int, ...]
) -> None:
    for dim, stride in zip(dims, strides, strict=True):
        if not 1 <= stride <= MAX_ELEMENTS:
            raise WorkloadError(
                keys,
                f"the stride of {dim} is {stride}; it must be from 1 to {MAX_ELEMENTS:,} "
                "(to broadcast along a dim, leave the dim out)",
            )
    if (axis := _overlapping_axis(shape, strides)) is not None:
        dense = [prod(shape[inner:]) for inner in range(1, len(shape) + 1)]
        raise WorkloadError(
            keys,
            f"elements overlap: a step of {strides[axis]} along {dims[axis]} lands among those of "
            f"the other dims; dense strides for {_text(shape)} are {dense}",
        )


def _text(shape: Sequence[object]) -> str:
    return "x".join(map(str, shape)) or "() (a scalar)"
