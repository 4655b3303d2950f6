"""What the tests of Model Exchange share: two windings, and the calls of a host's solver."""

from ctypes import c_double

import numpy as np

COIL = {"turns": 200.0, "area": 1e-3, "length": 0.3, "resistance": 2.0}
CHOKE = {"turns": 10.0, "area": 80e-6, "length": 0.08, "resistance": 0.1}


class Solver:
    """The calls that an integrator makes."""

    def __init__(self, core):
        self.raw, self.count = core.raw, core.fmu.description.numberOfContinuousStates
        self._rates = core.raw.getDerivatives if core.two else core.raw.getContinuousStateDerivatives

    def _read(self, function):
        values = (c_double * self.count)()
        function(values, self.count)
        return np.array(values)

    def states(self):
        return self._read(self.raw.getContinuousStates)

    def nominals(self):
        return self._read(self.raw.getNominalsOfContinuousStates)

    def rates(self, states):
        self.raw.setContinuousStates((c_double * self.count)(*states), self.count)
        return self._read(self._rates)


def euler_without_events(coil, values, dt, drive="v", completes=True):
    solver = Solver(coil)
    flux = solver.states()
    for step, value in enumerate(values, 1):
        flux = flux + dt * solver.rates(flux)
        coil.raw.setTime(step * dt)
        coil[drive] = value
        coil.raw.setContinuousStates((c_double * 1)(*flux), 1)
        if completes:
            coil.raw.completedIntegratorStep()
