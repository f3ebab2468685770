"""Runs the design in this folder on the NPU, checks its values, and times it. Run `make` first."""

from __future__ import annotations

import argparse
import csv
import json
import platform
import statistics
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

HERE = Path(__file__).resolve().parent
HOST = json.loads((HERE / "host.json").read_text(encoding="utf-8"))

# What XRT calls each chip, and how many configurations its driver keeps loaded at once.
CHIP_NAMES = {"npu1": ("npu1", "Phoenix"), "npu2": ("npu4", "npu5", "npu6", "Strix", "Krackan")}
MOST_CONTEXTS = {"npu1": 6, "npu2": 16}
RUN_INSTRUCTIONS = 3  # the opcode that mlir-aie's kernels take first
TIMEOUT_MS = 60_000

Array = np.ndarray[Any, Any]


class Tensor:
    """A buffer that the NPU can reach, and where a logical array lies in it.

    The array is reshaped to `extents`, and starts at element `offset`. Each axis is a list of
    (size, stride) digits, outermost first, which may cover more than its extent. The rest is zero.
    """

    def __init__(self, xrt: Any, device: Any, spec: dict[str, Any]) -> None:
        self.name, self.kind, self.shape = spec["name"], spec["kind"], tuple(spec["shape"])
        self.dtype = np.dtype(getattr(ml_dtypes, spec["dtype"], spec["dtype"]))
        self._extents, self._axes, self._offset = spec["extents"], spec["axes"], spec["offset"]
        self.source = spec.get("same_as", self.name)  # the input whose values it has
        self._is_packed = spec["dtype"] in ("int4", "uint4")
        self._directions = xrt.xclBOSyncDirection
        self.bo = xrt.bo(device, -(-spec["bytes"] // 4) * 4, xrt.bo.host_only, 0)
        self._bytes = np.frombuffer(self.bo.map(), np.uint8)
        self.clear()

    def clear(self) -> None:
        self._bytes[:] = 0
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE)

    def write(self, array: Array) -> None:
        elements = self._elements()
        digits, covered = self._digits(elements)
        values = array.view(elements.dtype).reshape(self._extents)
        if values.shape != covered:
            values = np.pad(
                values, [(0, n - size) for n, size in zip(covered, values.shape, strict=True)]
            )
        digits[...] = values.reshape(digits.shape)
        if self._is_packed:
            self._bytes[:] = elements[::2] & 15 | elements[1::2] << 4
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE)

    def read(self) -> Array:
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_FROM_DEVICE)
        digits, covered = self._digits(self._elements())
        values = np.array(digits.reshape(covered)[tuple(map(slice, self._extents))], order="C")
        array: Array = values.reshape(self.shape).view(self.dtype)
        return array

    def _elements(self) -> Array:
        if self._is_packed:
            return np.stack([self._bytes & 15, self._bytes >> 4], axis=1).ravel()
        return self._bytes.view(f"u{self.dtype.itemsize}")

    def _digits(self, elements: Array) -> tuple[Array, tuple[int, ...]]:
        """Gives a view with a dimension for each digit, and how much of each axis it covers."""
        sizes: list[int] = []
        strides: list[int] = []
        covered: list[int] = []
        for axis, extent in zip(reversed(self._axes), reversed(self._extents), strict=True):
            covered.insert(0, 1)
            for size, stride in reversed(axis):
                sizes.insert(0, min(size, -(-extent // covered[0])))
                strides.insert(0, stride * elements.itemsize)
                covered[0] *= sizes[0]
        first_byte = self._offset * elements.itemsize
        return np.ndarray(sizes, elements.dtype, elements, first_byte, strides), tuple(covered)


class Npu:
    """The device, with the design's tensors on it."""

    def __init__(self, xrt: Any) -> None:
        self._xrt, self._device = xrt, xrt.device(0)
        name = self._device.get_info(xrt.xrt_info_device.name)
        for chip, names in CHIP_NAMES.items():
            if chip != HOST["chip"] and any(each in name for each in names):
                sys.exit(f"This design is for {HOST['chip']}; export it with --device {chip}.")
        self.tensors = {spec["name"]: Tensor(xrt, self._device, spec) for spec in HOST["tensors"]}
        self._loaded: dict[str, tuple[Any, Any, dict[str, Any]]] = {}

    def run(self) -> None:
        for step in HOST["steps"]:
            if "copy" in step:
                self.tensors[step["to"]].write(self.tensors[step["copy"]].read())
                continue
            state = self._start(step).wait(TIMEOUT_MS)
            if state != self._xrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED:
                sys.exit(f"The dispatch of {step['binary']} ended in {state}.")

    def _start(self, step: dict[str, Any]) -> Any:
        _, kernel, sequences = self._load(step)
        buffers = [self.tensors[name].bo for name in step["arguments"]]
        if not step["instructions"]:  # a full ELF has its own
            run = self._xrt.run(kernel)
            for index, buffer in enumerate(buffers):
                run.set_arg(index, buffer)
            run.start()
            return run
        if step["instructions"] not in sequences:
            words = np.fromfile(built(step["instructions"]), np.uint8)
            bo = self._xrt.bo(
                self._device, words.nbytes, self._xrt.bo.cacheable, kernel.group_id(1)
            )
            np.frombuffer(bo.map(), np.uint8)[:] = words
            bo.sync(self._xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)
            sequences[step["instructions"]] = bo, words.nbytes
        return kernel(RUN_INSTRUCTIONS, *sequences[step["instructions"]], *buffers)

    def _load(self, step: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        """Gives a binary's context, its kernel, and the instructions that have been given to it."""
        xrt, binary = self._xrt, step["binary"]
        if binary not in self._loaded:
            if len(self._loaded) == MOST_CONTEXTS[HOST["chip"]]:
                self._loaded.popitem()  # steps come in a cycle, so the latest is needed last
            if step["instructions"]:
                xclbin = xrt.xclbin(built(binary))
                self._device.register_xclbin(xclbin)
                context = xrt.hw_context(self._device, xclbin.get_uuid())
                self._loaded[binary] = context, xrt.kernel(context, step["kernel"]), {}
            else:
                context = xrt.hw_context(self._device, xrt.elf(built(binary)))
                self._loaded[binary] = context, xrt.ext.kernel(context, step["kernel"]), {}
        return self._loaded[binary]


def built(name: str) -> str:
    if not (HERE / name).is_file():
        sys.exit(f"There is no {name}; run `make` first.")
    return str(HERE / name)


def own_inputs(options: list[str], tensors: dict[str, Tensor]) -> dict[str, Array]:
    inputs = {name: t for name, t in tensors.items() if t.kind == "input" and t.source == name}
    arrays = {}
    for option in options:
        name, _, file = option.partition("=")
        if name not in inputs:
            sys.exit(f"--input {option}: write NAME=x.npy, with one of {', '.join(inputs)}.")
        try:
            array, tensor = np.load(file), inputs[name]
        except (OSError, ValueError, EOFError) as error:
            sys.exit(f"--input {option}: {error}")
        if not isinstance(array, np.ndarray):
            sys.exit(f"--input {option}: this is an archive; give one array in an .npy file.")
        if array.dtype.kind == "V" and array.itemsize == tensor.dtype.itemsize:
            array = array.view(tensor.dtype)  # NumPy saves the types of ml_dtypes as bare bytes
        if array.shape != tensor.shape:
            sys.exit(f"--input {option}: its shape is {array.shape}, and must be {tensor.shape}.")
        arrays[name] = array.astype(tensor.dtype, order="C")
        if "int" in tensor.dtype.name and not np.array_equal(arrays[name].astype(np.int64), array):
            sys.exit(f"--input {option}: {tensor.dtype} cannot hold its values.")
    return arrays


def wrong_values(tensors: list[Tensor], check: Any) -> list[str]:
    """Describes each wrong output. An exact one has no high bound, and NaN allows anything."""
    faults = []
    for number, tensor in enumerate(tensors):
        if tensor.kind != "output":
            continue
        exact = np.int64 if "int" in tensor.dtype.name else np.float64
        got = np.atleast_1d(tensor.read()).astype(exact)
        low = check[f"low{number}"].astype(exact)
        high = check[f"high{number}"].astype(exact) if f"high{number}" in check else low
        wrong = np.argwhere(~((low <= got) & (got <= high) | np.isnan(low) | np.isnan(high)))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            faults.append(
                f"{len(wrong):,} of the {got.size:,} elements of {tensor.name} are wrong. "
                f"The first, at {list(at)}, is {got[at]}, and not from {low[at]} to {high[at]}."
            )
    return faults


def save(path: Path, tensors: list[Tensor]) -> None:
    """numpy.savez would take an output called `file` for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for tensor in tensors:
            with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as file:
                np.save(file, tensor.read())


def record(machine: str, time_us: float) -> None:
    with (HERE / "measured.csv").open("a", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        if not file.tell():
            writer.writerow(["machine", "design", "time_us"])
        writer.writerow([machine, "design.yaml", f"{time_us:.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="warm runs to time (100)")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=x.npy",
        help="use your own values, which are not checked",
    )
    parser.add_argument("--save", type=Path, metavar="FILE.npz", help="write the outputs here")
    parser.add_argument("--machine", default=platform.node(), help="its name in measured.csv")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    try:
        import pyxrt  # type: ignore[import-not-found]
    except ImportError:
        sys.exit("This needs pyxrt, which comes with XRT; source /opt/xilinx/xrt/setup.sh.")

    npu, check = Npu(pyxrt), np.load(HERE / "check.npz")
    tensors, own = list(npu.tensors.values()), own_inputs(options.input, npu.tensors)
    for number, tensor in enumerate(tensors):
        if tensor.kind == "input":
            tensor.write(own[tensor.source] if tensor.source in own else check[f"input{number}"])

    npu.run()  # the first run also loads the binaries
    faults = [] if own else wrong_values(tensors, check)
    outputs, times = [tensor for tensor in tensors if tensor.kind == "output"], []
    for tensor in [] if faults else outputs:
        tensor.clear()  # so that the warm runs cannot pass on what the first one left
    for _ in range(0 if faults else options.runs):
        start = time.perf_counter()
        npu.run()
        times.append(1e6 * (time.perf_counter() - start))
    faults = faults or ([] if own else wrong_values(tensors, check))
    if options.save:
        save(options.save, outputs)
    if faults:
        sys.exit("\n".join(faults))

    measured, predicted = statistics.median(times), HOST["predicted_us"]
    if own:
        print("Your own inputs have no check.")
    elif weak := HOST["weakly_checked"]:
        print(f"The values are within their bounds, but those of {', '.join(weak)} say little.")
    else:
        print("The values are right.")
    spread = f"the median of {len(times)} warm runs; the best took {min(times):.1f}"
    print(f"Measured  {measured:10.1f} us ({spread})")
    print(f"Predicted {predicted:10.1f} us ({predicted / measured - 1:+.0%})")
    if not own:
        record(options.machine, measured)
        print("Added a row to measured.csv, which `aiesim calibrate` takes.")


if __name__ == "__main__":
    main()
