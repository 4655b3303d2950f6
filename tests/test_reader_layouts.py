"""Tables as makers print them and as people digitise them."""

from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest

from hystfmu import InputError
from hystfmu.cli import main
from hystfmu.spec import MU0
from hystfmu.training import read
from hystfmu.training.data import loop_area

PHASE = np.linspace(0, 2 * np.pi, 201)
# An ellipse that begins at its coercivity.
H, B = 100 * np.sin(PHASE + 0.2), 0.4 * np.sin(PHASE)
AREA = 40 * np.pi * np.sin(0.2)
PEAKS = np.array([0.5, 1.0, 1.5])


def rows(*columns, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


def losses(found):
    tables = [np.column_stack([each.f, np.ptp(each.B, axis=1) / 2, each.P]) for each in found.periods]
    return np.concatenate(tables)


def law(f, peaks=PEAKS):
    return np.column_stack([np.full(len(peaks), f), peaks, 7650 * f / 50 * peaks**2])


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("headings", ["P 50 HZ (W/KG),P 1 KHZ (W/KG)", "Loss @ 50Hz [W/kg],Loss @ 1000Hz [W/kg]"])
def test_a_column_for_each_frequency(saved, headings, separator):
    path = saved((f"B (T),{headings}\n" + rows(PEAKS, PEAKS**2, [5, 20, ""])).replace(",", separator))
    np.testing.assert_allclose(losses(read(path, density=7650)), np.vstack([law(50), law(1e3, PEAKS[:2])]))


@pytest.mark.parametrize("second_heading", ["B [T];P [W/kg]\n", ""])
def test_a_block_for_each_frequency(saved, second_heading):
    curve = "H [A/m];B [T]\n" + rows(50 * np.arange(9) ** 2, 0.2 * np.arange(9), separator=";")
    first, second = (rows(PEAKS, factor * PEAKS**2, separator=";") for factor in (1, 8))
    text = f"Density: 7650 kg/m3\n{curve}\nf = 50 Hz\nB [T];P [W/kg]\n{first}\n400 Hz\n{second_heading}{second}"
    found = read(saved(text))
    assert [each.kind for each in found.curves] == ["commutation"]
    np.testing.assert_allclose(losses(found), np.vstack([law(50), law(400)]))
    with pytest.raises(InputError, match=f"row {text.count(chr(10)) - 1}: P must be positive"):
        read(saved(text.replace(";8.0", ";-8.0")))


FIFTY, FOUR_HUNDRED = PEAKS**2, [2, 8, ""]
ENDS_EARLY = [0.5, 1.0, ""]


@pytest.mark.parametrize(
    ("headings", "columns"),
    [
        ("50 Hz,,400 Hz,\nB (T),P (W/kg),B (T),P (W/kg)", (PEAKS, FIFTY, ENDS_EARLY, FOUR_HUNDRED)),
        ("f = 50 Hz,,,f = 0.4 kHz,\nB,P,,B,P\nT,W/kg,,T,W/kg", (PEAKS, FIFTY, [""] * 3, ENDS_EARLY, FOUR_HUNDRED)),
        ("B_50Hz [T],P_50Hz [W/kg],B_400Hz [T],P_400Hz [W/kg]", (PEAKS, FIFTY, ENDS_EARLY, FOUR_HUNDRED)),
        ("B [T],Ps 50 Hz [W/kg],B [T],Ps 400 Hz [W/kg]", (PEAKS, FIFTY, ENDS_EARLY, FOUR_HUNDRED)),
        ("f,B,P [W/kg],f,B,P [W/kg]", ([50] * 3, PEAKS, FIFTY, [400, 400, ""], ENDS_EARLY, FOUR_HUNDRED)),
        ("B (T),Core loss (W/kg),\n,50 Hz,400 Hz", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("Loss in W/kg\n,Frequency (Hz),\nB (T),50,400", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("T,W/kg at 50 Hz,VA/kg at 50 Hz,W/kg at 400 Hz", (PEAKS, FIFTY, 3 * FIFTY, [2, 8, "-"])),
        (",50 Hz,400 Hz\nB (T),P (W/kg),P (W/kg)", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("Frequency (Hz),50,400\nB (T),P (W/kg),P (W/kg)", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("Frequency,50 Hz,400 Hz\nB,P,P\nT,W/kg,W/kg", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("f (Hz),50,f (Hz),400\nB (T),P (W/kg),B (T),P (W/kg)", (PEAKS, FIFTY, ENDS_EARLY, FOUR_HUNDRED)),
        ("Loss in W/kg\nB (T) \\ f (Hz),50,400", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("B [T],P50Hz [W/kg],Ps-400Hz [W/kg]", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("Peak induction [T],Verlust bei 50 Hz in W/kg,Verlust bei 400 Hz in W/kg", (PEAKS, FIFTY, FOUR_HUNDRED)),
        ("B [T],H 50 Hz [A/m],P 50 Hz [W/kg],P 400 Hz [W/kg]", (PEAKS, 99 * PEAKS, FIFTY, FOUR_HUNDRED)),
        ("B [T],P 50 Hz [W/kg],P 50 Hz [W/lb],P 400 Hz [W/kg]", (PEAKS, FIFTY, 0.4536 * FIFTY, FOUR_HUNDRED)),
    ],
)
def test_tables_side_by_side_and_conditions_in_a_row_of_their_own(saved, headings, columns):
    found = read(saved(f"Grade X at 100 °C\nDensity: 7650 kg/m3\n{headings}\n" + rows(*columns)))
    np.testing.assert_allclose(losses(found), np.vstack([law(50), law(400, PEAKS[:2])]))
    assert all((each.T_degC == 100).all() for each in found.periods) and "title's 100 °C" in " ".join(found.notes)


@pytest.mark.parametrize("heading", ["B (T),P (W/kg),B (T),P (W/kg)\n", ""])
def test_tables_both_beside_and_below_each_other(saved, heading):
    first, second = (rows(PEAKS, k * FIFTY, PEAKS, 2 * k * FIFTY) for k in (1, 4))
    text = f"50 Hz,,100 Hz,\nB (T),P (W/kg),B (T),P (W/kg)\n{first}\n200 Hz,,400 Hz,\n{heading}{second}"
    np.testing.assert_allclose(losses(read(saved(text), density=7650)), np.vstack([*map(law, (50, 100, 200, 400))]))


def test_a_curve_beside_its_losses(saved):
    blank = [""] * 6
    columns = (50 * np.arange(9) ** 2, 0.2 * np.arange(9), [""] * 9, [*PEAKS, *blank], [*FIFTY, *blank])
    found = read(saved("H [A/m],B [T],,Bpk [T],P [W/kg]\n" + rows(*columns)), f=50, density=7650, T_degC=20)
    assert [len(each.x) for each in found.curves] == [9]
    np.testing.assert_allclose(losses(found), law(50))


def test_an_option_for_each_file_and_a_row_at_the_origin(saved, capsys):
    paths = [saved("B [T],P [W/kg]\n0,0\n" + rows(PEAKS, k * PEAKS**2), f"{k}.csv") for k in (1, 2)]
    np.testing.assert_allclose(losses(read(*paths, f=[50, 100], density=7650)), np.vstack([law(50), law(100)]))
    assert main(["fit", "loss", *map(str, paths), "-o", "m.onnx", *["--f", "50"] * 3]) == 1
    assert "once for each of the 2 files" in capsys.readouterr().err


def test_a_sheet_named_bh_needs_no_heading(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "B-H"
    for row in zip(B, H, strict=True):
        book.active.append([None, *row])
    book.save(tmp_path / "book.xlsx")
    np.testing.assert_allclose(read(tmp_path / "book.xlsx").curves[0].x, H)


def square(H):
    return 0.5 * np.tanh(H / 30)


UP = np.linspace(0, 300, 150)
WHOLE = np.linspace(-300, 300, 150)


@pytest.mark.parametrize(
    ("H", "B", "area"),
    [
        (H[:101], B[:101], AREA),
        (np.append(UP - 15, UP + 15), square(np.append(UP, UP)), 30),
        (np.append(WHOLE, WHOLE), square(np.append(WHOLE - 15, WHOLE + 15)), 30),
        (100 * np.cos(PHASE), 0.4 * np.cos(PHASE - 0.2) - 0.01 * PHASE, AREA),
        (H[:-1], (B + 0.01 * PHASE)[:-1], AREA),
    ],
    ids=["upper half", "upper branches", "whole branches", "drift", "drift with no end point"],
)
def test_parts_of_a_loop_make_a_closed_one(saved, H, B, area):
    found = read(saved("H [amperes per metre],B [millitesla]\n" + rows(H, 1e3 * B)))
    (curve,) = found.curves
    assert curve.kind == "loop" and found.notes
    assert loop_area(curve.x, curve.y) == pytest.approx(area, rel=0.002)
    assert curve.y.max() == pytest.approx(-curve.y.min())


@pytest.mark.parametrize(
    ("headings", "field", "flux"),
    [
        ("H [kA/m],J_corr [T]", H, B),
        ("H [kA/m],Bi [T]", H, B),
        ("H [kA/m],M_corr [A/m]", H, B / MU0),
        ("H [kOe],4πM [kG]", H * 4e-3 * np.pi, 10 * B),
        ("mu0*H [mT],mu0*M [T]", MU0 * 1e6 * H, B),
    ],
)
def test_polarisation_under_other_names(saved, headings, field, flux):
    (curve,) = read(saved(f"{headings},J_raw [T]\n" + rows(field, flux, 1.1 * B)), x=1, y=2).curves
    np.testing.assert_allclose([curve.x, curve.y], [1e3 * H, B + MU0 * 1e3 * H])


@pytest.mark.parametrize(
    ("headings", "field", "flux"),
    [("H,B", H / 80, B), ("H,B [G]", H, 1e4 * B), ("Field in Oe\nH,B", H, B)],
    ids=["too steep", "gauss", "title"],
)
def test_a_field_that_may_be_in_oersted_needs_its_unit(saved, headings, field, flux):
    path = saved(f"{headings}\n" + rows(field, flux))
    with pytest.raises(InputError, match="--unit H=UNIT, such as Oe"):
        read(path)
    np.testing.assert_allclose(read(path, unit={"H": "Oe"}).curves[0].x, field * 250 / np.pi)
    np.testing.assert_allclose(read(path, unit={"H": "A/m"}).curves[0].x, field)


def test_a_column_for_each_branch_or_amplitude(saved):
    (curve,) = read(saved("H,B up,B down\n" + rows(WHOLE, square(WHOLE - 15), square(WHOLE + 15)))).curves
    assert loop_area(curve.x, curve.y) == pytest.approx(30, rel=0.002)
    found = read(saved("f [kHz],Pv 50 mT [kW/m3],Pv 0.1 T [kW/m3]\n100,10,60\n200,30,170\n"))
    expected = [[1e5, 0.05, 1e4], [2e5, 0.05, 3e4], [1e5, 0.1, 6e4], [2e5, 0.1, 17e4]]
    np.testing.assert_allclose(losses(found), expected)


def test_a_sheets_name_may_state_its_frequency(tmp_path):
    book = openpyxl.Workbook()
    for f in (50, 400):
        sheet = book.create_sheet(f"{f}Hz")
        for row in [("B [T]", "P [W/m3]"), *law(f)[:, 1:].tolist()]:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    np.testing.assert_allclose(losses(read(tmp_path / "book.xlsx")), np.vstack([law(50), law(400)]))


def test_a_strict_workbook_is_refused_with_the_cause(tmp_path):
    openpyxl.Workbook().save(tmp_path / "usual.xlsx")
    usual = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    relations = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with ZipFile(tmp_path / "usual.xlsx") as book, ZipFile(tmp_path / "strict.xlsx", "w") as strict:
        for name in book.namelist():
            part = book.read(name).replace(usual, b"http://purl.oclc.org/ooxml/spreadsheetml/main")
            strict.writestr(name, part.replace(relations, b"http://purl.oclc.org/ooxml/officeDocument/relationships"))
    with pytest.raises(InputError, match="Strict Open XML"):
        read(tmp_path / "strict.xlsx")


def test_a_first_heading_with_a_per_cent_sign_is_no_comment(saved):
    oersted = np.geomspace(10, 300, 12)
    with pytest.raises(InputError, match="is a percentage"):
        read(saved("% permeability,DC bias (Oe)\n" + rows(90 / (1 + (oersted / 100) ** 2), oersted)))


def test_permeability_under_bias_is_integrated(saved):
    oersted = np.array([0, 10, 20, 40, 60, 100, 150, 200])
    path = saved("DC bias (Oe),% permeability\n" + rows(oersted, 100 / (1 + (oersted / 100) ** 2)))
    (curve,) = read(path, mu_initial=60).curves
    assert curve.y[-1] == pytest.approx(60 * 0.01 * np.arctan(2), rel=0.003)
    with pytest.raises(InputError, match="--mu-initial"):
        read(path)
    with pytest.raises(InputError, match="such as Oe"):
        read(saved(path.read_text().replace(" (Oe)", "")), mu_initial=60)


def test_a_burst_counts_from_where_it_has_settled_and_samples_may_be_counted(saved):
    phase = np.arange(800) * np.pi / 100
    growth = np.minimum(phase / (3 * np.pi), 1)
    v, i = 10 * growth * np.cos(phase), 0.1 * growth * np.sin(phase + 0.2)
    path = saved("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1e-5,5e-8\n" + rows(range(800), v, i))
    (period,) = read(path, v="CH1", i="CH2", f=1e5, turns=10, area=1e-5, length=0.05).periods
    assert period.P[0] * 5e-7 == pytest.approx(0.5 * np.sin(0.2), rel=0.005)


@pytest.mark.parametrize("name", ["specimen.frc", "specimen.hys"])
def test_a_magnetometers_moments_are_refused_with_the_cause(saved, name):
    with pytest.raises(InputError, match="volume"):
        read(saved("Segment,Initial,Final\n1,100,-100\n\n" + rows(H, B), name))


LOW, HIGH = rows(PEAKS, FIFTY), rows(PEAKS, 20 * FIFTY)
LAYOUTS = {
    "on its side": "Loss in W/kg\nB (T),0.5,1,1.5\n50 Hz,0.25,1,2.25\n1 kHz,5,20,45\n",
    "conditions in the headings of blocks": f"B (T),50 Hz (W/kg)\n{LOW}\nB (T),1.000 Hz (W/kg)\n{HIGH}",
    "captions between spaces": f"At 50 Hz and 25 °C\nB[T],P[W/kg]\n{LOW}At 1 000 Hz and 25 °C\n{HIGH}".replace(
        ",", " "
    ),
    "captions in cells": f"Loss,50 Hz\nB (T),P (W/kg)\n{LOW}Frequency 1 kHz,Temperature 25 °C\n{HIGH}",
    "merged cells": "f [Hz],B [T],P [W/kg]\n50,0.5,0.25\n,1,1\n,1.5,2.25\n1000,0.5,5\n,1,20\n,1.5,45\n",
    "units in cells": "f,B [T],PFe [W/kg]\n"
    + rows(["50 Hz"] * 3, PEAKS, FIFTY)
    + rows(["1 kHz"] * 3, PEAKS, 20 * FIFTY),
    "peak to peak, by the cycle": "f,B (T p-p),Loss (mJ/kg)\n"
    + rows(np.repeat([50, 1e3], 3), [1, 2, 3] * 2, [5, 20, 45] * 2),
    "each unit": "f,B [T],B [kG],P [W/kg]\n"
    + rows(np.repeat([50, 1e3], 3), [*PEAKS] * 2, [5, 10, 15] * 2, np.r_[FIFTY, 20 * FIFTY]),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("separator", [",", "\t"])
def test_more_layouts_of_the_same_losses(saved, name, separator):
    found = read(saved(LAYOUTS[name].replace(",", separator)), density=7650)
    np.testing.assert_allclose(losses(found), np.vstack([law(50), law(1e3)]))


def test_a_block_for_each_amplitude_in_whole_numbers(saved):
    found = read(saved("50 mT\nf [kHz],Pv [kW/m3]\n100,10\n200,30\nB = 100 mT\n100,60\n200,170\n"))
    np.testing.assert_allclose(losses(found), [[1e5, 0.05, 1e4], [2e5, 0.05, 3e4], [1e5, 0.1, 6e4], [2e5, 0.1, 17e4]])


@pytest.mark.parametrize("title", ["PC95 at 100℃", "Measured at 100 ºC", "Measured at 212 °F"])
def test_a_titles_temperature_and_density_in_other_units(saved, title):
    (found,) = read(saved(f"{title}\nDensity (g/cm3),7.65\nB [T],P 50 Hz [W/kg]\n{LOW}")).periods
    np.testing.assert_allclose([found.T_degC, found.P], [[100] * 3, 7650 * FIFTY])


def test_headings_that_are_bare_numbers_are_refused_with_the_cause(saved):
    with pytest.raises(InputError, match="as in 50 Hz"):
        read(saved("B (T),50,400\n" + rows(PEAKS, FIFTY, 8 * FIFTY)), density=7650)


RISING, FALLING = rows(WHOLE, square(WHOLE - 15)), rows(WHOLE[::-1], square(WHOLE[::-1] + 15))
BOTH = rows(WHOLE, square(WHOLE + 15), WHOLE, square(WHOLE - 15))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"Ascending\nH,B\n{RISING}\nDescending\nH,B\n{FALLING}", {}),
        (f"H,B\nlower\n{RISING}upper\n{FALLING}", {}),
        (f"H,B,H,B\n{BOTH}", {}),
        (f"upper,,lower,\nX,Y,X,Y\n{BOTH}", {"x": "X", "y": "Y", "unit": {"x": "A/m", "y": "T"}}),
        ("H,B,branch\n" + FALLING.replace("\n", ",1\n") + RISING.replace("\n", ",2\n"), {}),
        ("H,B\n" + rows(WHOLE, square(WHOLE + 15)), {}),
    ],
    ids=["blocks", "captions", "side by side", "digitiser", "numbered", "one alone"],
)
def test_branches_make_one_loop_however_they_are_listed(saved, text, options):
    (curve,) = read(saved(text), **options).curves
    assert curve.kind == "loop" and loop_area(curve.x, curve.y) == pytest.approx(30, rel=0.002)


FIELDS = np.geomspace(30, 5000, 10)
FLUXES = 1.6 * np.tanh(FIELDS / 90) + 1e-5 * FIELDS


@pytest.mark.parametrize(
    "text",
    [
        "B [T],H [A/m]\n" + rows(FLUXES, FIELDS),
        "H,B\n" + rows(FIELDS[::-1], FLUXES[::-1]),
        rows(["H (A/m)", "B (T)"], *zip(FIELDS, FLUXES, strict=True)),
        "B [T],H 50 Hz [A/m],H 400 Hz [A/m]\n" + rows(FLUXES, FIELDS, 1.2 * FIELDS),
        "H,B,B,P 50 Hz [W/m3]\n" + rows(FIELDS, FLUXES, [*PEAKS, *[""] * 7], [*7650 * FIFTY, *[""] * 7]),
    ],
    ids=["plain", "falling", "on its side", "for each frequency", "beside losses"],
)
def test_a_makers_curve_need_not_start_at_the_origin(saved, text):
    curve = read(saved(text)).curves[0]
    assert curve.kind == "commutation"
    np.testing.assert_allclose([curve.x, curve.y], [FIELDS, FLUXES])


def test_sheets_without_headings_are_known_by_their_shape_or_their_frequency(tmp_path):
    book = openpyxl.Workbook()
    for sheet, columns in ((book.active, (FLUXES, FIELDS)), (book.create_sheet("50 Hz"), (PEAKS, FIFTY))):
        for row in zip(*columns, strict=True):
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    found = read(tmp_path / "book.xlsx", unit={"P": "W/kg"}, density=7650)
    np.testing.assert_allclose(found.curves[0].x, FIELDS)
    np.testing.assert_allclose(losses(found), law(50))
