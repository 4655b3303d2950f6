"""Files of arrays, as their programs and their users vary them."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from hystfmu.training import read

PHASE = np.arange(80) * np.pi / 40
H, B = 600 * np.cos(PHASE), 1.4 * np.cos(PHASE - 0.2)


def test_an_hdf5_files_attributes_count(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["H"], file["B"] = H / 100, np.rint(1e4 * B).astype(np.int16)
        file["H"].attrs["Units"], file["B"].attrs["scale_factor"] = np.array([b"A/cm"]), 1e-4
        file.attrs["temperature"] = 100.0
    (curve,) = read(tmp_path / "a.h5").curves
    np.testing.assert_allclose([curve.x, curve.y], [H, B], atol=1e-4)
    assert curve.T_degC == 100


@pytest.mark.parametrize("count", [1, 3])
def test_waveforms_may_stand_in_columns(tmp_path, count):
    waves = np.outer(B, np.linspace(1, 0.5, count))
    savemat(tmp_path / "a.mat", {"B": waves + 2, "f": np.full(count, 50.0), "P": np.full(count, 2e4)})
    np.testing.assert_allclose(read(tmp_path / "a.mat").periods[0].B, waves.T, atol=1e-12)


def test_records_and_a_lone_matrix_are_tables(tmp_path):
    np.savez(tmp_path / "records.npz", data=np.rec.fromarrays([H, B], names="H,B"))
    np.savez(tmp_path / "matrix.npz", data=np.c_[H, B], temperature=100.0)
    by_number = read(tmp_path / "matrix.npz", x=1, y=2, unit={"x": "A/m", "y": "T"}).curves[0]
    for curve in (read(tmp_path / "records.npz").curves[0], by_number):
        np.testing.assert_allclose([curve.x, curve.y], [H, B])
    assert by_number.T_degC == 100
