"""The hand-written glue between CPython and generated C. `.ci/run` repeats this file on Python 3.12 to 3.14."""

import _thread
import gc
import os
import sys
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

import hystfmu
from hystfmu import InputError

STEEL, FERRITE = "energy:NO20", "dynamic:N87"
COIL = {"area": 1e-3, "length": 0.3, "resistance": 1.0}
SHAPES = {
    "scalar": (STEEL, {}),
    "vector": (STEEL, {"dimensions": 2}),
    "transformer": (STEEL, {"drive": "v", "turns": [100, 20], "leakage": 1e-4} | COIL),
    "network": (ROOT / "examples/networks/three_limbs.toml", {}),
    "lone winding": (ROOT / "examples/networks/relay.toml", {}),
}


@pytest.fixture(params=SHAPES)
def core(request):
    model, options = SHAPES[request.param]
    return hystfmu.load(model, **options)


def spellings(core):
    """One drive, in every way that it may be written."""
    size = core.layout[core.drive].port.size
    bare = [3.0, 3, np.float32(3), np.int8(3), np.array(3.0)] if size <= 1 else []
    row = np.full(size, 3.0)
    arrays = [row, np.repeat(row, 2)[::-2], row.astype(np.float32), row.astype(">f8"), np.ma.array(row)]
    return bare + ([row.tolist(), tuple(row), [3] * size, *arrays] if size else [])


def test_the_shortcuts_give_what_the_general_methods_give(core):
    start = core.state
    for value in spellings(core):
        expected = hystfmu.Core.peek(core, value, 1e-4)
        found = [core.peek(value, 1e-4), core.peek(value, dt=1e-4), core.peek(dt=1e-4, value=value)]
        assert core.state == start
        for pair in [*found, (core.step(value, 1e-4), expected[1])]:
            for one, other in zip(pair, expected, strict=True):
                assert type(one) is type(other)
                np.testing.assert_array_equal(one, other, strict=True)
        assert core.state != start
        core.state = start


def test_results_are_not_overwritten_by_later_calls(core):
    value = spellings(core)[-1]
    results = [core.step(value, 1e-4), *core.peek(value, 1e-4)]
    copies = [np.copy(each) for each in results]
    core.step(-2 * value, 1e-4)
    for result, copy in zip(results, copies, strict=True):
        np.testing.assert_array_equal(result, copy)


def test_bad_calls_raise_and_change_nothing(core):
    good, before = spellings(core)[0], core.state
    size = max(1, np.size(good))
    masked = np.ma.array(np.ones(size), mask=True)
    for call in (core.step, core.peek):
        for value in (None, "1", 1j, 10**400, [1.0] * (size + 1), [None] * size, [np.nan] * size, masked, b"12345678"):
            with pytest.raises(InputError):
                call(value, 1e-4)
        for args, names in [((), {}), ((good,), {}), ((good, 1.0, 1.0), {}), ((good,), {"step": 1.0})]:
            with pytest.raises(TypeError):
                call(*args, **names)
    assert core.state == before


def test_no_call_leaks_or_steals_a_reference(core):
    values, dt, wave = spellings(core), float("1e-4"), np.array([spellings(core)[0]] * 3)
    watched = [dt, wave, core.layout["dt"], *values, np.ndarray, np.float32]

    def calls(count):
        for _ in range(count):
            for value in values:
                core.peek(value, dt), core.step(value, 0 * dt + 1e-9)
            core.run(wave, 1e-9)
        gc.collect()
        return [sys.getrefcount(each) for each in watched if not isinstance(each, int)]

    counts = calls(20)
    tracemalloc.start()
    after = calls(300)
    leaked = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert after == counts
    assert leaked < 300 * 16


def test_a_shortcut_outlives_its_core():
    step, expected = hystfmu.load(STEEL).step, hystfmu.load(STEEL).step(80.0, 1e-3)
    gc.collect()
    assert step(80.0, 1e-3) == expected


def test_threads_that_share_a_core_take_turns():
    shared, alone = hystfmu.load(STEEL), hystfmu.load(STEEL)
    loops = np.tile([100.0, -100.0], 20_000)  # each call ends where it began, so their order does not matter
    for core in (shared, alone):
        core.run(loops[:4], 1e-3)

    def run_and_hold(core):
        core.run(loops, 1e-3, outputs=[])
        for _ in range(1000):
            core.step(-100.0, 1e-3)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_and_hold, [shared] * 9))
    for _ in range(9):
        run_and_hold(alone)
    assert shared.w_loss == alone.w_loss


def test_the_engine_refuses_arrays_that_do_not_fit():
    engine = hystfmu.load(STEEL, batch=4)._engine
    H, B, last = engine.layout["H"], engine.layout["B"], engine.layout.s[-1]
    feeds = [np.ones((3, 2, 1)), np.ones((4, 3, 1)), np.ones((4, 2)), np.ones((4, 2, 1), "f4"), np.ones((4, 2, 99))]
    outputs = [(B, np.ones(7)), (B, np.ones(16)[::2]), (B, np.ones(16, "f4")), (B, bytes(64)), (last, np.ones(16))]
    for fed, wanted in [
        *(([(H, each)], []) for each in feeds),
        *(([], [each]) for each in outputs),
        ([H], []),
        ((), []),
    ]:
        with pytest.raises(TypeError):
            engine.advance("step", 2, fed, wanted, True)


@pytest.mark.parametrize(("model", "batch", "threads"), [(STEEL, None, 1), (STEEL, 3, 3), (FERRITE, 70, 2)])
def test_ctrl_c_acts_at_once_and_leaves_the_core_as_it_was(model, batch, threads):
    core = hystfmu.load(model, batch=batch, threads=threads, warn=False)
    core.step(0.05, 1e-6)
    before, endless = core.state, np.broadcast_to(0.1, 10**10)
    threading.Timer(0.1, _thread.interrupt_main).start()
    began = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        core.run(endless, 1e-6, outputs=[])
    assert time.perf_counter() - began < 20, "the whole run takes many minutes"
    assert core.state == before
    assert np.isfinite(core.run(endless[:2000], 1e-6).H).all()


@pytest.mark.parametrize("drive", ["B", "H"])
def test_cores_side_by_side_give_what_each_gives_alone(drive):
    """70 cores leave the last vector part empty. Each has its own phase, so their searches differ in length."""
    phase, T = np.arange(70)[:, None] + 0.1 * np.arange(40), np.linspace(25, 90, 70)
    x = np.sin(phase) * {"B": 0.1, "H": 20.0}[drive]
    cores = hystfmu.load(FERRITE, drive, batch=70, T_degC=T, threads=2, warn=False)
    found = cores.run(x, 1e-7)
    np.testing.assert_array_equal(found.w_loss, cores.twin(threads=1).run(x, 1e-7).w_loss)
    for k in (0, 17, 69):
        alone = hystfmu.load(FERRITE, drive, T_degC=T[k], warn=False)
        for name, expected in alone.run(x[k], 1e-7, outputs=["H", "B", "w_loss"]).values.items():
            np.testing.assert_allclose(found.values[name][k], expected, atol=1e-5 * np.abs(expected).max())
        np.testing.assert_allclose(cores.state[k].values["memory_stops"], alone.state.values["memory_stops"], atol=1e-6)
    before, x[[66, 37], [1, 5]] = cores.state, np.nan
    with pytest.raises(InputError, match=r"\(core 37, step 5,"):
        cores.run(x, 1e-7)
    assert cores.state == before


def test_a_batch_too_large_for_the_cache_keeps_every_core():
    B = np.resize(np.linspace(-0.1, 0.1, 80), 20_005)
    cores, few = (hystfmu.load(FERRITE, batch=count, warn=False) for count in (len(B), 80))
    for sign in (1, -1):
        np.testing.assert_array_equal(cores.step(sign * B, 1e-6), np.resize(few.step(sign * B[:80], 1e-6), len(B)))


def big_step(threads=3):
    return hystfmu.load(STEEL, batch=9000, threads=threads).step(np.linspace(-300, 300, 9000), 1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_threads_are_kept_and_shared():
    expected = big_step(1)
    np.testing.assert_array_equal(big_step(), expected)
    kept = set(Path("/proc/self/task").iterdir())
    big_step()
    assert len(kept) >= 3
    assert set(Path("/proc/self/task").iterdir()) <= kept
    with ThreadPoolExecutor(4) as callers:
        np.testing.assert_array_equal(list(callers.map(big_step, [3] * 24)), [expected] * 24)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_of_fork_starts_its_own_threads():
    expected = big_step()
    with warnings.catch_warnings(action="ignore"):
        if (child := os.fork()) == 0:
            os._exit(0 if (big_step() == expected).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
