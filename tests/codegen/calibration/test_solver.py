import numpy as np
import pytest

from codegen.calibration.solver import minimise

SIZES = np.geomspace(1, 1000, 12)
MEASURED = 170 + 3 * SIZES


def fit(measured, most=(1e4, 1e4)):
    def residuals(point):
        return np.log((np.exp(point[0]) + np.exp(point[1]) * SIZES) / measured)

    return np.exp(minimise(residuals, np.log([50, 1]), np.log([1e-3, 1e-3]), np.log(most)))


def test_the_constants_behind_the_data_are_found():
    assert fit(MEASURED) == pytest.approx([170, 3], rel=0.01)


def test_an_outlier_barely_moves_them():
    assert fit(MEASURED * np.where(np.arange(12) == 3, 3, 1)) == pytest.approx([170, 3], rel=0.02)


def test_a_bound_holds():
    assert fit(MEASURED, most=(1e4, 2))[1] == pytest.approx(2)
