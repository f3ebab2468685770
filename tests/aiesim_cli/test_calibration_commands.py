import json
from pathlib import Path

from aiesim.device.loading import load_device

CSV = """\
rows;cols;M;K;N;in_dtype;out_dtype;tile_m;tile_k;tile_n;time_us
1;1;64;64;64;i8;i32;32;32;32;181,5
1;1;256;256;256;i8;i32;32;32;32;322,0
1;1;256;256;256;i8;i32;64;64;32;270,1
1;1;512;512;512;i8;i32;64;64;32;1010,4
"""


def test_a_calibrated_file_validates_to_the_error_that_it_claims(cli):
    Path("mine.csv").write_text(CSV)
    status, out, _ = cli("calibrate", "mine.csv", "--device", "npu1", "-o", "laptop.yaml")
    device = load_device("laptop.yaml")
    assert (status, device.name, device.calibration.measurements) == (0, "laptop", 4)
    assert device.calibration.machine == "laptop"
    assert f"Mean error: {device.calibration.mean_error_percent:.1f}%" in out

    status, out, _ = cli("validate", "mine.csv", "--device", "laptop.yaml", "--json")
    error = json.loads(out)["gemm"]["by_machine"]["laptop"]
    assert (status, round(error, 3)) == (0, device.calibration.mean_error_percent)


def test_validate_prints_and_plots_the_shipped_rows_of_a_machine(cli):
    status, out, _ = cli("validate", "--machine", "ryzen-7940hs", "--out", "plots")
    assert status == 0
    assert "4032x4032x4032 i8 to i8, tile 112x112x112 on 4x4" in out and "20,106.8" in out
    assert "233.0" in out and "ryzen-8700g" not in out
    assert Path("plots/validation.png").read_bytes().startswith(b"\x89PNG")


def test_rows_of_an_unknown_machine_need_a_device(cli):
    Path("mine.csv").write_text(CSV)
    status, _, err = cli("validate", "mine.csv")
    assert status == 2 and "mine.csv:2: names no built-in machine, so give --device" in err


def test_a_row_that_does_not_fit_the_chip_is_refused_with_its_line(cli):
    Path("mine.csv").write_text(CSV.replace("1;1;512", "4;8;512"))
    status, _, err = cli("calibrate", "mine.csv", "--device", "npu1", "-o", "laptop.yaml")
    assert status == 2 and "mine.csv:5: cannot be built for npu1" in err
    assert not Path("laptop.yaml").exists()


def test_the_measurements_are_never_overwritten(cli):
    Path("mine.csv").write_text(CSV)
    assert cli("calibrate", "mine.csv", "--device", "npu1", "-o", "mine.csv").status == 2
    assert Path("mine.csv").read_text() == CSV


OPERATORS = """\
Op;Dtype;Shape;Cols;Cores;Tile;Time (us)
add;bfloat16;n=65536;1;1;1024;140,5
Add;bf16;"rows=128; n=1,024";2;2;1024;141
gelu;bf16;n=131072;1;2;1024;170
copy;bf16;n=1024;1;1;1024;95
fft;bf16;n=1024;1;1;1024;95
"""


def test_operators_and_traces_are_fitted_and_what_is_not_modelled_is_listed(cli):
    Path("ops.csv").write_text(OPERATORS)
    Path("calls.csv").write_text("kernel,dtype,size,cycles\nrelu,bfloat16,1024,42\n")
    files = "ops.csv", "calls.csv"
    status, out, err = cli("calibrate", *files, "--device", "npu2", "-o", "laptop.yaml")
    (coverage,) = load_device("laptop.yaml").calibration.coverage
    assert (status, coverage.work, coverage.dtypes) == (0, "operator", ("bf16",))
    assert f"operators: {coverage.held_out_error_percent:.1f}%" in out
    assert "Left out ops.csv:6: no operator is known as fft" in err

    results = json.loads(cli("validate", *files, "--device", "laptop.yaml", "--json").out)
    assert [len(results[kind]["rows"]) for kind in ("operators", "kernel_calls")] == [4, 1]
    assert [row["op"] for row in results["not_modelled"]] == ["fft"]


def test_a_mistaken_shape_is_refused_with_its_line(cli):
    Path("ops.csv").write_text(OPERATORS.replace("n=131072", "n=1.3e5"))
    status, _, err = cli("validate", "ops.csv", "--device", "npu2")
    assert status == 2 and "ops.csv:4: shape: must be sizes such as n=4096" in err


def test_any_design_can_be_a_row(cli):
    Path("bench").mkdir()
    Path("bench/mine.yaml").write_text(cli("examples", "pointwise").out)
    Path("bench/times.csv").write_text("machine,design,time_us\nlaptop,mine.yaml,500\n")
    run = json.loads(cli("run", "pointwise", "--device=ryzen-8700g", "--timing-only", "--json").out)
    results = json.loads(cli("validate", "bench/times.csv", "--device=ryzen-8700g", "--json").out)
    assert results["designs"]["rows"][0]["predicted"] == run["time_us"]
