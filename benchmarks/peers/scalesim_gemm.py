"""SCALE-Sim's run of a product of M, N and K on a 32x32 array, with its traces off."""

import sys
from configparser import ConfigParser
from pathlib import Path

from scalesim.scale_sim import scalesim

architecture = {"ArrayHeight": 32, "ArrayWidth": 32, "Dataflow": "os"}
architecture |= {"ReadRequestBuffer": 32, "WriteRequestBuffer": 32}
for index, operand in enumerate(("Ifmap", "Filter", "Ofmap")):
    architecture |= {f"{operand}SramSzkB": 64, f"{operand}Offset": index * 10**7}
banks = {"CustomLayout": False, "SRAMBankBandwidth": 32, "SRAMBankNum": 1, "SRAMBankPort": 2}
settings = ConfigParser()
settings.read_dict(
    {
        "general": {"run_name": "gemm"},
        "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
        "architecture_presets": architecture,
        "layout": {name + key: banks[key] for name in ("Ifmap", "Filter") for key in banks},
        "sparsity": {"SparsitySupport": "false"},
    }
)
with Path("array.cfg").open("w") as file:
    settings.write(file)
Path("gemm.csv").write_text(f"name,M,N,K,\ngemm,{','.join(sys.argv[1:])},\n")
Path("layout.csv").write_text("name,\n")

scalesim(
    save_disk_space=True,
    config="array.cfg",
    topology="gemm.csv",
    layout="layout.csv",
    input_type_gemm=True,
).run_scale(top_path="scalesim")
