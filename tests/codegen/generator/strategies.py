"""Hypothesis strategies for designs."""

from typing import get_args

from hypothesis import strategies as st

from aiesim.device.loading import load_device
from codegen.schedule import Dataflow

DTYPES = ["i4", "u4", "i8", "u8", "i16", "i32", "bf16", "f16", "f32"]

# Nothing in it is as on a real chip: smaller memories, other banks, odd instruction shapes.
INVENTED = {
    "base": "npu1",
    "name": "invented",
    "columns": 3,
    "core_rows": 6,
    "core": {
        "instructions": [
            {"a": "i8", "b": "i8", "accumulator": "i32", "shape": [3, 4, 8]},
            {"a": "bf16", "b": "bf16", "accumulator": "f32", "shape": [2, 6, 5]},
        ]
    },
    "core_tile": {"memory": {"bytes": 16384, "banks": 2}, "dma": {"descriptors": 10}},
    "mem_tile": {
        "memory": {"bytes": 65536},
        "dma": {"mm2s_channels": 4, "s2mm_channels": 4, "dimensions": 3, "descriptors": 24},
    },
    "shim_tile": {"dma": {"wrap_bits": 4, "step_bits": 10, "iterations": 5, "queue_depth": 2}},
}
DEVICES = ["npu1", "npu2", "vc1902", "ve2802", INVENTED]

dtypes = st.sampled_from(DTYPES)
sizes = st.one_of(st.integers(1, 20), st.sampled_from([8, 16, 24, 32, 48, 64, 96, 128]))
small_sizes = st.sampled_from([1, 2, 3, 4, 8])


@st.composite
def machines(draw):
    """The `device` and the `schedule` of a design."""
    name = draw(st.sampled_from(DEVICES))
    device = load_device(name)
    schedule = {
        "rounding": draw(st.sampled_from(["nearest_even", "floor"])),
        "saturate": draw(st.booleans()),
        "accumulate": draw(st.sampled_from(["wide", "wide", "output"])),
        "bfp16": name == "npu2" and draw(st.booleans()),
    }
    if draw(st.integers(0, 4)):
        rows, cols = draw(st.integers(1, device.core_rows)), draw(st.integers(1, device.columns))
        schedule["cores"] = {"rows": rows, "cols": cols}
    return {"device": name, "schedule": schedule}


@st.composite
def tensors(draw, dims, all_sizes):
    """A tensor over these dims, in any order, and now and then with gaps between its rows."""
    order = draw(st.permutations(dims))
    tensor = {"dims": order, "dtype": draw(dtypes)}
    if order and not draw(st.integers(0, 5)):
        strides, stride = [], draw(st.sampled_from([1, 1, 2]))
        for dim in reversed(order):
            strides.insert(0, stride)
            stride = stride * all_sizes[dim] + draw(st.sampled_from([0, 1, 8]))
        tensor["strides"] = strides
    return tensor


@st.composite
def contractions(draw):
    """One contraction, of any dims, layouts, sizes and types, with or without an added input."""
    counts = {"b": (0, 1), "m": (0, 2), "n": (0, 2), "k": (1, 2)}
    roles = {r: [f"{r}{i}" for i in range(draw(st.integers(*n)))] for r, n in counts.items()}
    dims = {
        dim: draw(sizes if at == 0 and role != "b" else small_sizes)
        for role, names in roles.items()
        for at, dim in enumerate(names)
    }
    result = roles["b"] + roles["m"] + roles["n"]
    inputs = {
        "A": draw(tensors(roles["b"] + roles["m"] + roles["k"], dims)),
        "B": draw(tensors(roles["b"] + roles["k"] + roles["n"], dims)),
    }
    value = "A @ B"
    if draw(st.booleans()):
        inputs["D"] = draw(tensors([dim for dim in result if draw(st.booleans())], dims))
        value += " + D"
    outputs = {"C": {**draw(tensors(result, dims)), "value": value}}
    return {**draw(machines()), "workload": {"dims": dims, "inputs": inputs, "outputs": outputs}}


@st.composite
def graphs(draw):
    """A few layers, each a product, a gated product, a pointwise step or a broadcast."""
    dims = {"m": draw(sizes), "d0": draw(sizes)}
    inputs, definitions, current = {}, {}, ["m", "d0"]

    def new_input(of):
        name = f"in{len(inputs)}"
        inputs[name] = draw(tensors(of, dims))
        return name

    def some_input(of):
        return new_input([dim for dim in of if draw(st.booleans())])

    def weights(of):
        form = draw(st.sampled_from(["{}", "{}", "({} * {})", "({} - {})"]))
        return form.format(new_input(of), *(some_input(of) for _ in range(form.count("{") - 1)))

    def epilogue(value):
        form = draw(st.sampled_from(["{}", "relu({})", "{} + {}", "maximum({}, {})", "({}) >> 2"]))
        return form.format(value, *(some_input(current) for _ in range(form.count("{") - 1)))

    last = new_input(current)
    for layer in range(1, draw(st.integers(2, 4))):
        kind = draw(st.sampled_from(["product", "product", "gated", "pointwise", "broadcast"]))
        value = last
        if kind in ("product", "gated"):
            summed = [current[-1], f"d{layer}"]
            dims[summed[1]], current = draw(sizes), [*current[:-1], summed[1]]
            value = f"{last} @ {weights(summed)}"
            if kind == "gated":
                value = f"relu({value}) * ({last} @ {weights(summed)})"
        elif kind == "broadcast":
            dims[f"b{layer}"], current = draw(small_sizes), [f"b{layer}", *current]
        last = f"T{layer}"
        definitions[last] = {**draw(tensors(current, dims)), "value": epilogue(value)}
    returned = [name for name in definitions if name == last or not draw(st.integers(0, 3))]
    workload = {
        "dims": dims,
        "inputs": inputs,
        "temporaries": {name: each for name, each in definitions.items() if name not in returned},
        "outputs": {name: definitions[name] for name in returned},
    }
    machine = draw(machines())
    switches = ("fold_broadcast", "assign_layouts")
    machine["schedule"]["passes"] = {name: bool(draw(st.integers(0, 3))) for name in switches}
    return {**machine, "workload": workload}


@st.composite
def schedules(draw):
    """Many small tiles, under any dataflow and depths, with inputs that share the channels."""
    machine = draw(machines())
    dims = {"b": draw(st.integers(1, 2)), **{e: 8 * draw(st.integers(1, 13)) for e in "mnk"}}
    batch = draw(st.sampled_from([[], ["b"]]))
    inputs = {
        "A": {"dims": ["b", *draw(st.permutations("mk"))], "dtype": "i8"},
        "B": {"dims": [*batch, *draw(st.permutations("kn"))], "dtype": "i8"},
    }
    value = "A @ B"
    for name, own in {"row": ["m"], "column": ["n"], "each": ["m", "n"]}.items():
        if draw(st.booleans()):
            inputs[name] = {"dims": own, "dtype": "i32"}
            value += f" + {name}"
    outputs = {"C": {"dims": ["b", "m", "n"], "dtype": "i32", "value": value}}
    if draw(st.booleans()):
        outputs["D"] = {"dims": ["b", "n", "m"], "dtype": "i8", "value": "C >> 9"}
    device = load_device(machine["device"])
    cores = machine["schedule"].get("cores", {"rows": 4, "cols": 3})
    machine["schedule"] |= {
        "cores": {"rows": cores["rows"], "cols": min(cores["cols"], 8)},
        "tile": {"m": 12 if machine["device"] is INVENTED else 8, "n": 8, "k": 8},
        "buffers": {name: draw(st.integers(1, 2 + (not device.binary_locks))) for name in inputs},
        "l2_k": 8 * draw(st.integers(1, 6)),
        "l2_depth": draw(st.integers(1, 3)),
        "dataflow": draw(st.sampled_from(get_args(Dataflow))),
        "loop_order": draw(st.sampled_from(["mn", "nm"])),
        "prepacked": draw(st.sampled_from([[], ["B"]])),
    }
    return {**machine, "workload": {"dims": dims, "inputs": inputs, "outputs": outputs}}


@st.composite
def chains(draw):
    """Two or three layers in small tiles, so that an intermediate on the chip has many blocks."""
    layers = draw(st.integers(2, 3))
    dims = {f"d{at}": 16 * draw(st.integers(1, 7)) for at in range(layers + 1)}
    dims |= {"b": draw(st.integers(1, 2)), "m": draw(st.sampled_from([1, 13, 16, 48, 80]))}
    batch = draw(st.sampled_from([[], ["b"]]))
    inputs, definitions = {"T0": {"dims": ["b", "m", "d0"], "dtype": "i8"}}, {}
    for at in range(1, layers + 1):
        own = ["b", "m", f"d{at}"]
        weights = draw(st.permutations([f"d{at - 1}", f"d{at}"]))
        inputs[f"W{at}"] = {"dims": [*batch, *weights], "dtype": "i8"}
        inputs[f"E{at}"] = {"dims": [dim for dim in own if draw(st.booleans())], "dtype": "i32"}
        value = f"(T{at - 1} @ W{at} >> 8) + E{at}"
        definitions[f"T{at}"] = {"dims": own, "dtype": "i8", "value": value}
    outputs = dict([definitions.popitem()])
    schedule = {
        "cores": {"rows": draw(st.integers(1, 4)), "cols": draw(st.integers(1, 4))},
        "tile": {role: draw(st.sampled_from([16, 8])) for role in "mnk"},
        "dataflow": draw(st.sampled_from(get_args(Dataflow))),
        "loop_order": draw(st.sampled_from(["mn", "nm"])),
    }
    workload = {"dims": dims, "inputs": inputs, "temporaries": definitions, "outputs": outputs}
    device = draw(st.sampled_from(["npu1", "npu2", "ve2802"]))
    return {"device": device, "workload": workload, "schedule": schedule}


@st.composite
def tangles(draw):
    """Each tensor is made of any that came before: diamonds, squares, residuals and scalars."""
    dims = {dim: draw(st.sampled_from([16, 13, 8, 2, 1])) for dim in "abc"}
    inputs = {name: draw(tensors(list(name.lower()), dims)) for name in ("AB", "BC")}
    known, definitions, used = {"AB": {*"ab"}, "BC": {*"bc"}}, {}, set()
    for at in range(draw(st.integers(2, 5))):
        x, y = (draw(st.sampled_from([*known][::-1])) for _ in "xy")
        summed = {dim for dim in sorted(known[x] & known[y]) if draw(st.booleans())}
        forms = ["{} @ {}", "relu({}) @ {}", "{} @ relu({})"] if summed else ["{} - {}"]
        known[f"T{at}"] = (known[x] | known[y]) - summed
        value = draw(st.sampled_from(forms)).format(x, y)
        definitions[f"T{at}"] = {**draw(tensors(sorted(known[f"T{at}"]), dims)), "value": value}
        used |= {x, y}
    hidden = [name for name in definitions if name in used and draw(st.integers(0, 3)) < 3]
    inputs = {name: each for name, each in inputs.items() if name in used}
    workload = {
        "dims": {dim: size for dim, size in dims.items() if any(dim in known[e] for e in inputs)},
        "inputs": inputs,
        "temporaries": {name: definitions[name] for name in hidden},
        "outputs": {name: each for name, each in definitions.items() if name not in hidden},
    }
    return {**draw(machines()), "workload": workload}


@st.composite
def stacks(draw):
    """Layers of few sizes and forms on a Ryzen AI, so that they share a configuration or stream."""
    layers, dtype = draw(st.integers(2, 5)), draw(st.sampled_from(["i8", "bf16"]))
    dims = {f"d{at}": draw(st.sampled_from([32, 48, 64, 80])) for at in range(layers + 1)}
    dims["m"] = draw(st.sampled_from([1, 16, 24, 45, 64]))
    forms = draw(st.sampled_from([["{}"], ["{}", "relu({})"], ["{} + {}", "abs({}) - {}"]]))
    inputs, definitions = {"T0": {"dims": ["m", "d0"], "dtype": dtype}}, {}
    for at in range(1, layers + 1):
        form, product = draw(st.sampled_from(forms)), f"T{at - 1} @ W{at}"
        inputs[f"W{at}"] = {"dims": [f"d{at - 1}", f"d{at}"], "dtype": dtype}
        if form.count("{") > 1:
            inputs[f"E{at}"] = {"dims": [f"d{at}"], "dtype": dtype}
        value = form.format(f"({product} >> 8)" if dtype == "i8" else product, f"E{at}")
        definitions[f"T{at}"] = {"dims": ["m", f"d{at}"], "dtype": dtype, "value": value}
    outputs = dict([definitions.popitem()])
    schedule = {"cores": {"rows": draw(st.integers(1, 3)), "cols": draw(st.integers(1, 2))}}
    if layers == 2 and draw(st.booleans()):
        schedule["stream"] = True
        dims["m"] = 16 * schedule["cores"]["cols"] * draw(st.integers(1, 3))
    elif draw(st.booleans()):
        schedule |= {"tile": {"m": 8, "n": 16, "k": 16}, "on_chip": False}
    workload = {"dims": dims, "inputs": inputs, "temporaries": definitions, "outputs": outputs}
    device = draw(st.sampled_from(["npu1", "npu2"]))
    return {"device": device, "workload": workload, "schedule": schedule}
