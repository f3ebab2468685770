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
