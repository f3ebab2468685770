"""A stand-in for XRT's Python module, which dispatches to the simulator.

It sees what the real one would: built files and bare buffers. The host's and the device's copy of a
buffer are separate, so a missing sync shows, and the module's own notes on tensors are cut off.
"""

import re
from enum import Enum
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import aiesim
from aiesim.arrays import numpy_dtype

xclBOSyncDirection = Enum("Direction", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
ert_cmd_state = Enum("State", "ERT_CMD_STATE_COMPLETED")
xrt_info_device = Enum("Info", "name")

NAME = "NPU"
DISPATCHES = []


def _arguments(text):
    return dict(line.partition("=")[::2] for line in text.splitlines())


class device:
    def __init__(self, index):
        self.registered = []

    def get_info(self, what):
        return NAME

    def register_xclbin(self, binary):
        self.registered.append(binary)


class bo:
    host_only, cacheable = "host_only", "cacheable"

    def __init__(self, device, size, flags, group):
        self.flags, self.group = flags, group
        self.host, self.device = bytearray(b"\xa5" * size), bytearray(b"\x5a" * size)

    def map(self):
        return memoryview(self.host)

    def sync(self, direction):
        if direction is xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE:
            self.device[:] = self.host
        else:
            self.map()[:] = self.device


class elf:
    def __init__(self, path):
        self.folder, self.built_with = Path(path).parent, _arguments(Path(path).read_text())


class xclbin(elf):
    def get_uuid(self):
        return self


class hw_context:
    def __init__(self, device, binary):
        assert binary in device.registered or "--get-full-elf" in binary.built_with
        self.binary = binary


class kernel:
    def __init__(self, context, name):
        assert name == "MLIR_AIE" and "--get-xclbin" in context.binary.built_with
        self.binary = context.binary

    def group_id(self, argument):
        return 100 + argument

    def __call__(self, opcode, instructions, size, *buffers):
        assert (opcode, instructions.flags, instructions.group) == (3, bo.cacheable, 101)
        asked = _arguments(instructions.device[:size].decode())
        assert asked["--device-name"] == self.binary.built_with["--device-name"]
        name = f"{asked['--device-name']}:{asked['--sequence-name']}"
        return _dispatch(self.binary.folder, name, buffers)


ext = SimpleNamespace(kernel=lambda context, name: (context.binary.folder, name))


class run:
    def __init__(self, kernel):
        self._kernel, self._buffers = kernel, {}

    def set_arg(self, index, buffer):
        self._buffers[index] = buffer

    def start(self):
        self.wait = _dispatch(
            *self._kernel, [self._buffers[i] for i in range(len(self._buffers))]
        ).wait


@cache
def _program(folder, sequence):
    text = (folder / "design.mlir").read_text()
    text = re.sub(r"(?ms) attributes \{\n.*?^ *\} \{", " {", text)
    text = re.sub(r"(?ms)^  \} \{\n.*?^  \}$", "  }", text)
    text = re.sub(r"(?m)^( *aiex\.run .*?) \{aiesim.*", r"\1", text)
    return aiesim.parse_program(
        text,
        kernels=[aiesim.KernelFile(folder / "kernels.o", ["-DAIESIM_STRICT"])],
        sequence=sequence,
    )


def _dispatch(folder, sequence, buffers):
    assert len(buffers) <= 16 and all(each.flags == bo.host_only for each in buffers)
    DISPATCHES.append(sequence)
    program = _program(folder, sequence)
    views = {
        tensor.name: np.frombuffer(
            buffer.device, numpy_dtype(tensor.view.dtype), tensor.elements
        ).reshape(tensor.shape)
        for tensor, buffer in zip(program.tensors, buffers, strict=True)
    }
    given = {each.name: views[each.name] for each in program.tensors if each.kind != "output"}
    for name, array in aiesim.simulate(program, given).outputs.items():
        views[name][...] = array
    return SimpleNamespace(wait=lambda timeout: ert_cmd_state.ERT_CMD_STATE_COMPLETED)
