"""Hypothesis strategies for designs with the table's ops, masks, reductions and subscripts."""

from hypothesis import strategies as st

from aiesim.ops import OPS
from tests.codegen.generator.strategies import machines, sizes, small_sizes, tensors

FLOATS = ["bf16", "bf16", "f16", "f32"]
MACHINES = machines()
WITH_MEM_TILES = MACHINES.filter(lambda machine: machine["device"] != "vc1902")


class Drawing:
    """A workload that grows as values ask for inputs."""

    def __init__(self, draw, **dims):
        self.draw, self.dims = draw, dims
        self.inputs, self.definitions, self.weights = {}, {}, []

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def tensor(self, dims, dtypes=None):
        entry = self.draw(tensors(list(dims), self.dims))
        return entry | ({"dtype": self.pick(*dtypes)} if dtypes else {})

    def input(self, dims, dtypes=None):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = self.tensor(dims, dtypes)
        return name

    def weight(self, dims, dtypes=None):
        self.weights.append(self.input(dims, dtypes))
        return self.weights[-1]

    def plain_input(self, dims, dtype):
        """An input whose dims lie in the order given, so that subscripts can follow them."""
        name = self.input(dims)
        self.inputs[name] = {"dims": list(dims), "dtype": dtype}
        return name

    def define(self, dims, value, dtypes=None):
        name = f"T{len(self.definitions)}"
        self.definitions[name] = self.tensor(dims, dtypes) | {"value": value}
        return name

    def perhaps_named(self, dims, value, dtypes=None):
        return self.define(dims, value, dtypes) if self.pick(False, True) else f"({value})"

    def leaf(self, dims):
        kind = self.pick("input", "input", "number", "index")
        if kind == "input" or not dims:
            return self.input([dim for dim in dims if self.pick(True, False)])
        return self.pick("3", "0.5", "(-2)") if kind == "number" else f"index({self.pick(*dims)})"

    def steps(self, value, dims, most=2):
        """A value with up to `most` ops of the table applied to it."""
        for _ in range(self.draw(st.integers(0, most))):
            op = self.pick(*OPS.values())
            args = [self.leaf(dims) for _ in range(op.arity - 1)]
            args.insert(self.draw(st.integers(0, op.arity - 1)), f"({value})")
            if not op.symbol:
                value = f"{op.name}({', '.join(args)})"
            else:
                value = f" {op.symbol} ".join(args) if op.arity == 2 else op.symbol + args[0]
        return value

    def design(self, dims, value, dtypes=None, machines=MACHINES):
        last = self.define(dims, value, dtypes)
        outputs = {last: self.definitions.pop(last)}
        machine = self.draw(machines)
        machine["schedule"]["math"] = self.pick("exact", "exact", "fast")
        machine["schedule"]["prepacked"] = [e for e in self.weights if self.pick(False, True)]
        workload = {"dims": self.dims, "inputs": self.inputs, "outputs": outputs}
        return {**machine, "workload": workload | {"temporaries": self.definitions}}


@st.composite
def pointwise(draw):
    drawing = Drawing(draw, m=draw(sizes), n=draw(sizes))
    return drawing.design("mn", drawing.steps(drawing.input("mn"), "mn", most=4))


@st.composite
def rows(draw):
    """A reduction, a softmax or a norm, perhaps after one product and before another."""
    drawing = Drawing(draw, b=draw(small_sizes), **{dim: draw(sizes) for dim in "mdkn"})
    dims = drawing.pick("md", "bmd")
    value = drawing.input(dims)
    if not draw(st.integers(0, 2)):
        value = drawing.perhaps_named(
            dims, f"{value} + {drawing.input('mk')} @ {drawing.input('kd')}"
        )
    over = drawing.pick("d", "d", "m", "md")
    function = drawing.pick("sum", "mean", "max", "min", "softmax", "rms_norm", "layer_norm")
    arguments = [drawing.steps(value, dims, most=1), *over, *["1e-5"] * function.endswith("norm")]
    reduced = f"{function}({', '.join(arguments)})"
    if function in ("sum", "mean", "max", "min"):
        if drawing.pick(True, False):
            dims = [dim for dim in dims if dim not in over]
        else:
            reduced = f"{value} {drawing.pick('-', '*', '/')} {reduced}"
    if "d" in dims and not draw(st.integers(0, 2)):
        operand = drawing.perhaps_named(dims, reduced, FLOATS)
        dims, reduced = [*dims[:-1], "n"], f"{operand} @ {drawing.input('dn')}"
    return drawing.design(dims, drawing.steps(reduced, dims, most=1))


@st.composite
def attention(draw):
    """The heads `h` of a group `g` share their keys and values."""
    heads = {"g": draw(st.integers(1, 3)), "h": draw(small_sizes)}
    drawing = Drawing(draw, **heads, **{dim: draw(sizes) for dim in "tsde"})
    q, k, v = (drawing.input(dims, FLOATS) for dims in ("ghtd", "gsd", "gse"))
    scores = f"({q} @ {k}) * 0.25"
    causal = "index(s) <= index(t)", "index(s) - 3 <= index(t)"
    mask = drawing.pick(None, *causal, "index(s) < 5", "input")
    if mask == "input":
        scores += f" + {drawing.input('ts', FLOATS)}"
    elif mask:
        scores = f"where({mask}, {scores}, -inf)"
    weights = drawing.perhaps_named("ghts", f"softmax({scores}, s)", FLOATS)
    return drawing.design("ghte", f"{weights} @ {v}", FLOATS)


@st.composite
def windows(draw):
    """A tensor that is read through a subscript: by a convolution, a pooling or a plain map."""
    drawing = Drawing(draw, r=draw(st.integers(1, 3)), **{dim: draw(sizes) for dim in "whco"})
    source = drawing.input("wc")
    if not draw(st.integers(0, 2)):
        source = drawing.define("wc", drawing.steps(source, "wc", most=1))
    kind = drawing.pick("product", "sum", "max", "min", "map")
    start = draw(st.integers(0, min(2, drawing.dims["w"] - 1)))
    position = drawing.pick(f"h + {start}", "2*h", f"{drawing.dims['w'] - 1} - h")
    if kind != "map":
        position += drawing.pick(
            " + r", " + 2*r", " - r", " + r - 1" if drawing.dims["r"] > 1 else " + r"
        )
    order = (drawing.inputs | drawing.definitions)[source]["dims"]
    read = f"{source}[{', '.join(position if dim == 'w' else dim for dim in order)}]"
    if kind == "product":
        value = drawing.steps(f"{read} @ {drawing.input('rco')}", "ho", most=1)
        return drawing.design("ho", value, machines=WITH_MEM_TILES)
    value = drawing.steps(read, "hc", most=1)
    return drawing.design(
        "hc", value if kind == "map" else f"{kind}({value}, r)", machines=WITH_MEM_TILES
    )


@st.composite
def convolutions(draw):
    """A convolution or a pooling in two dims, with any stride, padding, dilation and groups."""
    groups, channels = draw(st.sampled_from([1, 1, 2, 3, 8])), draw(st.sampled_from([1, 2, 3, 8]))
    dims = {"n": draw(st.integers(1, 2)), "g": groups, "c": channels, "i": groups * channels}
    drawing = Drawing(draw, **dims, o=draw(st.sampled_from([1, 2, 3, 8, 16])))
    at = {"n": "n", "i": f"{channels}*g + c"}
    for source, result, tap in ("yhr", "xws"):
        taps, stride, dilation = (draw(st.integers(1, most)) for most in (4, 3, 2))
        window = dilation * (taps - 1) + 1
        padding = draw(st.integers(0, window // 2))
        size = draw(st.integers(max(1, window - 2 * padding), 14))
        positions = (size + 2 * padding - window) // stride + 1
        drawing.dims |= {source: size, result: positions, tap: taps}
        at[source] = f"{stride}*{result} + {dilation}*{tap} - {padding}"
    dtype, is_last = drawing.pick("i8", "bf16"), drawing.pick(True, False)
    order = "nyxi" if is_last else "niyx"
    read = f"{drawing.plain_input(order, dtype)}[{', '.join(at[dim] for dim in order)}]"
    if function := drawing.pick(None, None, None, "max", "mean"):
        value, own = f"{function}({read}, r, s)", "gc"
    else:
        value, own = f"{read} @ {drawing.weight('gocrs', [dtype])}", "go"
        value = f"({value}) * {drawing.input(own, ['f32'])} + {drawing.leaf('nhw' + own)}"
    result = f"nhw{own}" if is_last else f"n{own}hw"
    return drawing.design(result, value, [dtype], machines=WITH_MEM_TILES)


@st.composite
def quantised(draw):
    """A product with 4-bit weights in groups, each with a scale and perhaps a zero point."""
    dims = {"m": draw(st.sampled_from([1, 1, 3, 16])), "n": draw(sizes), "g": draw(small_sizes)}
    drawing = Drawing(draw, **dims, k=draw(st.sampled_from([32, 64, 128])))
    nibbles = [drawing.pick("i4", "u4")]
    levels = drawing.weight("ngk", nibbles)
    if drawing.pick(False, True):
        levels = f"({levels} - {drawing.weight('ng', nibbles)})"
    weights = drawing.define("ngk", f"{levels} * {drawing.weight('ng', FLOATS)}", ["bf16"])
    value = f"{drawing.input('mgk', ['bf16'])} @ {weights}"
    return drawing.design("mn", drawing.steps(value, "mn", most=1), FLOATS)
