"""For each operator that the array can run, a function from its node to its results."""

from codegen.frontends.onnx.ops import elementwise, moves, products, quantised, reductions, windows

LOWERINGS = {
    **elementwise.LOWERINGS,
    **moves.LOWERINGS,
    **products.LOWERINGS,
    **quantised.LOWERINGS,
    **reductions.LOWERINGS,
    **windows.LOWERINGS,
}
