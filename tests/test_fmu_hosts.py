"""The binaries, from plain C hosts: on other platforms, in odd places, and misused under the sanitizers."""

import os
import re
import shutil
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import missing, needs
from fmu_tools import FERRITE, HOSTS, STEEL, Fmu, assert_close, built, run, wander

import hystfmu
from hystfmu.fmu.fmi.build import FMI_HEADERS
from hystfmu.fmu.fmi.platforms import HOST, PLATFORMS, place_binaries

pytestmark = pytest.mark.skipif(HOST != "x86_64-linux", reason="these hosts and emulators run on x86-64 Linux")

NAMES = ("H", "B")
H, DT = wander(500, 2000)
ARM_ROOT = "/usr/aarch64-linux-gnu"


@pytest.fixture(scope="module")
def B():
    return hystfmu.load(STEEL).run(H, DT).B


@pytest.fixture(scope="module")
def unix():
    return built(platform="x86_64-linux,aarch64-linux,darwin64")


@pytest.fixture(scope="module")
def everywhere():
    """zig first builds its C library for Windows, which takes 40 s. So the tests that need that are slow ones."""
    return built(platform="all")


@pytest.mark.slow
def test_the_windows_binary_runs_under_wine(everywhere, B, tmp_path):
    env = os.environ | {"WINEPREFIX": str(tmp_path), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    actual, _ = everywhere.replay_in_c(NAMES, H, DT, "x86_64-windows", [needs("wine")], loads=3, env=env)
    assert_close(actual, B, 1e-9)


def test_the_arm_binary_runs_under_qemu(unix, B):
    if not Path(ARM_ROOT).is_dir():
        missing("libc6-arm64-cross is not installed")
    actual, _ = unix.replay_in_c(NAMES, H, DT, "aarch64-linux", [needs("qemu-aarch64"), "-L", ARM_ROOT])
    assert_close(actual, B, 1e-9)


@pytest.mark.parametrize("processor", ["core2duo", "Haswell"])
def test_it_runs_on_older_processors(processor, B):
    actual, _ = built().replay_in_c(NAMES, H, DT, through=[needs("qemu-x86_64"), "-cpu", processor])
    assert_close(actual, B, 1e-9)


def test_the_macos_binary_holds_both_processors(unix):
    assert unix.library("aarch64-darwin").parent.name == "aarch64-darwin"
    data = unix.library("x86_64-darwin").read_bytes()
    assert struct.unpack_from(">II", data) == (0xCAFEBABE, 2)
    for k, expected in enumerate([0x01000007, 0x0100000C]):
        processor, _, offset, size, alignment = struct.unpack_from(">5I", data, 8 + 20 * k)
        assert (processor, offset % 2**alignment) == (expected, 0)
        assert struct.unpack_from("<II", data, offset) == (0xFEEDFACF, expected)
        assert b"DoStep" in data[offset : offset + size]


def test_an_arm_binary_is_not_offered_to_x86_hosts():
    assert list(place_binaries({"aarch64-linux": b""}, "core", 2)) == ["binaries/aarch64-linux/core.so"]


@pytest.mark.slow
def test_fmi_3_has_a_folder_for_each_platform():
    names = zipfile.ZipFile(built(fmi=3, platform="x86_64-windows,darwin64").path).namelist()
    folders = {name.split("/")[1] for name in names if name.startswith("binaries/")}
    assert folders == {name for name in PLATFORMS if "linux" not in name}


@pytest.mark.parametrize(("model", "drive"), [(STEEL, "v"), (FERRITE, "v"), ("hystrnn:NO20", "H")])
def test_a_native_fmu_is_small(model, drive):
    assert built(model, drive=drive).path.stat().st_size < 300_000


def test_the_loss_fmu_is_no_larger_than_its_networks_and_its_cell_need():
    assert built("loss:N87", drive="B").path.stat().st_size < 520_000


@pytest.mark.parametrize("platform", ["x86_64-linux", "aarch64-linux"])
def test_it_imports_only_an_old_c_library_and_exports_only_fmi(unix, platform):
    listing = run(needs("readelf"), "--wide", "--dynamic", "--dyn-syms", unix.library(platform))
    assert set(re.findall(r"Shared library: \[(.*)\]", listing)) <= {"libc.so.6", "libm.so.6"}
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", listing)) <= 17
    exported = re.findall(r"GLOBAL +DEFAULT +\d+ (\w+)", listing)
    assert len(exported) == 44
    assert all(name.startswith("fmi2") for name in exported)


@pytest.mark.slow
def test_the_windows_binary_imports_only_system_libraries(everywhere):
    libraries = re.findall(r"DLL Name: (\S+)", run(needs("objdump"), "-p", everywhere.library("x86_64-windows")))
    assert libraries
    assert all(name.lower().startswith(("kernel32", "api-ms-win-crt")) for name in libraries)


@pytest.mark.parametrize(("engine", "loads", "slack"), [("native", 200, 16), ("onnxruntime", 30, 512)])
def test_loading_again_and_again_keeps_memory_flat(engine, loads, slack):
    _, printed = built(engine=engine).replay_in_c(NAMES, H[:20], DT[:20], loads=loads, env={})
    pages = list(map(int, printed[1:]))
    assert len(pages) == loads
    assert pages[-1] - pages[loads // 4] < slack


@pytest.mark.parametrize("options", [{}, {"fmi": 3}, {"engine": "onnxruntime"}], ids=str)
def test_instances_on_threads_give_the_same_bits(options, B):
    actual, _ = built(**options).replay_in_c(NAMES, np.tile(H, 4), np.tile(DT, 4), threads=4)
    assert_close(actual[: len(B)], B, 1e-9)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_spaces_accents_and_every_form_of_uri(engine, B, tmp_path):
    fmu = Fmu.unpack(built(engine=engine).path, tmp_path / "my café 100%")
    folder = fmu.folder / "resources"
    path = folder.as_uri().removeprefix("file://")
    for resources in (f"file://{path}", f"file://{path}/", f"file:{path}", f"file://localhost{path}", f"{folder}/"):
        assert_close(fmu.replay_in_c(NAMES, H[:50], DT[:50], resources=resources)[0], B[:50], 1e-9)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_a_decimal_comma_changes_nothing(engine, B, german):
    actual, printed = built(engine=engine).replay_in_c(NAMES, H, DT, env=german)
    assert printed[0] == ","
    assert_close(actual, B, 1e-9)


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        missing("the package locales is not installed")
    folder = tmp_path_factory.mktemp("locales")
    run(needs("localedef"), "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE")
    return {"LOCPATH": str(folder), "LC_ALL": "de_DE"}


def test_another_onnxruntime_on_the_machine_is_not_used(B, tmp_path):
    (tmp_path / "old.c").write_text("void *OrtGetApiBase(void) { __builtin_trap(); }")
    old = tmp_path / "libonnxruntime.so.1"
    run(needs("gcc"), "-shared", "-fPIC", f"-Wl,-soname,{old.name}", tmp_path / "old.c", "-o", old)
    env = {"LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": str(old)}
    assert_close(built(engine="onnxruntime").replay_in_c(NAMES, H, DT, env=env)[0], B, 1e-9)


def test_a_missing_onnxruntime_is_a_logged_error():
    fmu, log = Fmu.unpack(built(engine="onnxruntime").path), []
    next((fmu.folder / "resources").glob("libonnxruntime.*")).unlink()
    with pytest.raises(Exception, match="instantiate"):
        fmu.instance(log=log)
    assert "cannot load" in log[0][1]


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
@pytest.mark.parametrize("engine", ["onnxruntime", "python"])
def test_cuda_without_a_gpu_is_an_error_that_names_the_cause(engine):
    log = []
    with pytest.raises(Exception, match="instantiate"):
        built(engine=engine, device="cuda").instance(log=log)
    assert re.search("CUDA.*NVIDIA GPU", log[0][1])


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="this machine has no NVIDIA GPU")
def test_a_batch_on_cuda_agrees_with_the_cpu(B):
    with built(engine="onnxruntime", device="cuda", fmi=3, batch=2).start() as cores:
        [actual] = cores.replay("H", np.column_stack([H, -H]), DT, "B")
    assert_close(actual, np.column_stack([B, -B]), 1e-4)


def test_a_python_fmu_runs_from_a_folder_with_an_odd_name(B, tmp_path):
    with Fmu.unpack(built(engine="python").path, tmp_path / "my café 100% a%25+%C3%A9").start() as core:
        assert_close(core.replay("H", H[:50], DT[:50], "B")[0], B[:50], 1e-9)


def test_a_python_fmu_refuses_the_odd_name_that_pythonfmu_misreads(tmp_path):
    log = []
    with pytest.raises(Exception, match="instantiate"):
        Fmu.unpack(built(engine="python").path, tmp_path / "c%20d").instance(log=log)
    assert "unpack it elsewhere" in log[0][1]


def test_a_python_fmu_in_a_host_without_python_says_so():
    with pytest.raises(AssertionError, match="use a Python host"):
        built(engine="python").replay_in_c(NAMES, H, DT)


def test_a_python_fmu_can_run_the_native_engine(B):
    with built(engine="python", python_engine="native").start() as core:
        assert_close(core.replay("H", H, DT, "B")[0], B, 1e-9)


def test_a_python_fmu_lets_its_host_run_twice_and_exit_cleanly():
    script = "import fmpy, sys; print([len(fmpy.simulate_fmu(sys.argv[1], output_interval=1e-3)) for _ in range(20)])"
    assert len(set(run(sys.executable, "-c", script, built(engine="python").path).strip("[]\n").split(", "))) == 1


@pytest.mark.parametrize("options", [{"drive": "v"}, {"fmi": 3}], ids=str)
def test_the_sources_are_clean_under_the_sanitizers_whatever_the_host_does(options, tmp_path):
    fmu = built(**options)
    references = {"INPUT": options.get("drive", "H"), "OUTPUT": "B", "PARAMETER": "t_avg"}
    macros = {macro: fmu.variables[name].valueReference for macro, name in references.items()}
    macros |= {"FMI": fmu.fmi, "TOKEN": f'"{fmu.description.guid}"', "VARIABLE_COUNT": len(fmu.variables)}
    macros |= {"STATES": fmu.description.numberOfContinuousStates}
    flags = ["-std=c99", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover"]
    flags += [f"-I{FMI_HEADERS}", *(f"-D{name}={value}" for name, value in macros.items())]
    sources = [HOSTS / "misuse.c", fmu.folder / "sources" / "all.c"]
    run(needs("gcc"), *flags, *sources, "-lm", "-o", tmp_path / "misuse")
    assert run(tmp_path / "misuse") == "all held\n"


def test_the_sources_alone_rebuild_the_binary(B):
    fmu = Fmu.unpack(built(fmi=3).path)
    [files] = fmu.description.buildConfigurations[0].sourceFileSets
    library = fmu.library()
    library.unlink()
    flags = ["-std=c99", "-O1", "-shared", "-fPIC", f"-I{FMI_HEADERS}"]
    run(needs("gcc"), *flags, *files.sourceFiles, "-lm", "-o", library, cwd=fmu.folder / "sources")
    assert_close(fmu.replay_in_c(NAMES, H, DT)[0], B, 1e-9)


def test_for_static_linking_only_prefixed_fmi_functions_are_global(tmp_path):
    flags = ["-c", f"-I{FMI_HEADERS}", "-DFMI3_FUNCTION_PREFIX=first_"]
    run(needs("gcc"), *flags, built(fmi=3).folder / "sources" / "all.c", "-o", tmp_path / "all.o")
    names = run(needs("nm"), "--defined-only", "--extern-only", "--just-symbols", tmp_path / "all.o").split()
    assert len(names) == 75
    assert all(name.startswith("first_fmi3") for name in names)
