"""What is public must keep working. Add to this list freely; never change or drop an entry."""

import inspect

import pytest
from typer.main import get_command

import aiesim
import codegen
from aiesim_cli.main import app

# A function's parameters; None for a class that users do not construct.
PUBLIC = {
    aiesim: {
        "CapacityError": None,
        "Error": None,
        "External": "name, function, cycles, modes, *, line",
        "KernelFile": "path, flags, cycles",
        "KernelHarness": "kernels, device",
        "RefusedError": None,
        "Report": None,
        "RunError": None,
        "StockOptions": "*, instruction, b_order, c_order, bfp16, rounding, alloc_scheme, "
        "ctrl_pkt_overlay",
        "load_device": "source, relative_to",
        "parse_program": "text, *, source, device, kernels, stock, sequence, arguments",
        "print_program": "program",
        "simulate": "program, inputs, *, timing_only, seed, engine, trace, threads, progress, runs",
    },
    codegen: {
        "export_design": "design, folder, *, force",
        "generate": "design, sizes",
        "load_design": "source, overrides",
        "run_design": "design, inputs, *, sizes, timing_only, seed, **simulate_options",
        "run_onnx": "path, inputs, **options",
        "tune": "design, *, budget, keep, progress, objective",
    },
}

FLAGS = {
    "run": "--input --set --shape --device --dtype --timing-only --out --json --engine --threads "
    "--kernel --kernel-flag --kernel-cycles --seed --expect --rtol --atol --sequence --arg --runs "
    "--schedule",
    "compile": "--output -o --set --shape --device --dtype --dump-passes --schedule",
    "export": "--output -o --set --shape --device --dtype --force --schedule",
    "llm": "--weights --context --prompt --tokens --device --math --out --json",
    "compare": "",
    "tune": "--output -o --budget --keep --objective --set --shape --device --dtype --json",
    "sweep": "--vary --out --set --shape --device --scheduler --jobs --tune --budget --pareto "
    "--dtype --schedule",
    "calibrate": "--device --output -o --machine --cross-validate",
    "validate": "--device --machine --cross-validate --out --json",
    "devices": "",
    "examples": "",
    "schema": "",
}


def parameters(function):
    bare = [
        inspect.Parameter(parameter.name, parameter.kind)
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare)).strip("()")


@pytest.mark.parametrize("package", PUBLIC, ids=lambda package: package.__name__)
def test_names_and_parameters(package):
    assert sorted(package.__all__) == sorted(PUBLIC[package])
    for name, expected in PUBLIC[package].items():
        found = getattr(package, name)
        assert found.__doc__
        assert expected is None or parameters(found) == expected
    assert not hasattr(package, "no_such_name")


@pytest.mark.parametrize("name", ["generate", "run_design", "tune", "export_design"])
def test_a_name_in_place_of_a_design_is_pointed_to_load_design(name, tmp_path):
    folder = [tmp_path] if name == "export_design" else []
    with pytest.raises(aiesim.RefusedError, match=r"not a str; codegen\.load_design"):
        getattr(codegen, name)("matmul_bias", *folder)


def test_commands_and_flags():
    found = {
        name: {flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"}
        for name, command in get_command(app).commands.items()
    }
    assert found == {name: set(flags.split()) for name, flags in FLAGS.items()}
