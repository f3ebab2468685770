import pytest

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.calibration.measurements import Gemm, extents, of_one_machine, read_measurements

HEADER = "machine,rows,cols,M,K,N,in_dtype,out_dtype,tile_m,tile_k,tile_n,time_us"
ROW = "laptop,4,4,1024,512,2048,bf16,f32,64,64,32,1145.8"
CLEAN = f"{HEADER}\n{ROW}\n"
SEMICOLONS = CLEAN.replace(",", ";")
TILE = {"tile_m": 64, "tile_k": 64, "tile_n": 32}
PROBLEM = {"m": 1024, "k": 512, "n": 2048, "in_dtype": DType.BF16, "out_dtype": DType.F32}
GEMM = Gemm(machine="laptop", rows=4, cols=4, time_us=1145.8, **PROBLEM, **TILE)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "my.csv").write_bytes(text.encode())
        return read_measurements(tmp_path / "my.csv", Gemm)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN.replace("bf16", "bfloat16").replace("time_us", "Time (µs)"),
        CLEAN.replace("1145.8", '"1,145.8"').replace("1024", '"1,024"'),
        CLEAN.replace("1145.8", "1.1458E+03").replace("512", "512.0"),
        "sep=;\n" + SEMICOLONS.replace("1145.8", "1.145,8").replace("2048", "2.048"),
        f'My laptop,,\n\n{HEADER},notes,\n,,,\n# warm\n{ROW},"fan on, lid open",\n\n',
        f"{HEADER},l2_k,c_buffers\n{ROW},,\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == [GEMM]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a CSV file with the columns"),
        (HEADER, "has no rows below its header"),
        (CLEAN.replace("time_us", "time_ms"), ":1: has no column time_us; is 'time_ms' meant"),
        (f"{HEADER},c_buffer\n{ROW},1", ":1: has no column c_buffers; is 'c_buffer' meant"),
        (f"{HEADER},m\n{ROW},1", ":1: the column m is given twice"),
        (CLEAN.replace("1145.8", "1145,8"), ":2: has more cells than the header's 12"),
        (CLEAN.replace("1145.8", "n/a"), ":2: time_us: must be a number like the others"),
        (CLEAN.replace("1145.8", ""), ":2: time_us: is missing"),
        (CLEAN.replace("1145.8", "0"), ":2: time_us: must be greater than 0"),
        (CLEAN.replace("1145.8", "1e999"), ":2: time_us: must be a finite number"),
        (CLEAN.replace("512", "5.5"), ":2: k: must be a whole number"),
        (CLEAN.replace("bf16", "bf17"), ":2: in_dtype: cannot be 'bf17'; did you mean 'bf16'"),
        (SEMICOLONS.replace("1145.8", "1.145"), ":2: time_us: 1.145 may be 1.145 or 1145"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, text, message):
    with pytest.raises(RefusedError, match=message):
        read(text)


def test_one_machine_is_picked_by_name(read):
    gemms = read(CLEAN + ROW.replace("laptop", "desktop"))
    assert (
        of_one_machine(gemms, "Laptop", "npu1") == of_one_machine(gemms, None, "laptop") == [GEMM]
    )
    with pytest.raises(RefusedError, match="pick one with --machine: 'laptop', 'desktop'"):
        of_one_machine(gemms, None, "npu1")
    with pytest.raises(RefusedError, match="no machine 'labtop'; did you mean 'laptop'"):
        of_one_machine(gemms, "labtop", "npu1")


@pytest.mark.parametrize("cell", ["2048", "2048.0", "2048,00", "2.048", "2\N{NO-BREAK SPACE}048"])
def test_a_size_is_read_as_a_spreadsheet_formats_it(cell):
    assert extents(cell) == (2048,)
