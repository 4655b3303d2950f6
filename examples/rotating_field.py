"""A steel sheet with a bolt hole in a rotating field, by finite elements: where the loss is, and that it adds up.

    pip install scikit-fem && python examples/rotating_field.py [FOLDER]

H = H₀(t) + ∇φ, with φ = 0 on the rim, and div B = 0. Each triangle is one core of a batch of the vector model.
"""

import sys
from pathlib import Path

import numpy as np
import skfem
from matplotlib.figure import Figure
from skfem.helpers import dot, grad, mul

import hystfmu

HOLE, RIM, H_PEAK, F = 5e-3, 25e-3, 120.0, 50.0
STEPS, PERIODS = 72, 3


@skfem.LinearForm
def divergence(w, given):
    return dot(given.B, grad(w))


@skfem.BilinearForm
def stiffness(phi, w, given):
    return dot(mul(given.tangent, grad(phi)), grad(w))


def ring(radii=14, sectors=48):
    r, angle = np.meshgrid(np.geomspace(HOLE, RIM, radii), 2 * np.pi * np.arange(sectors) / sectors, indexing="ij")
    node = np.arange(r.size).reshape(r.shape)
    beside = np.roll(node, -1, axis=1)
    triangles = np.c_[
        np.reshape([node[:-1], node[1:], beside[1:]], (3, -1)),
        np.reshape([node[:-1], beside[1:], beside[:-1]], (3, -1)),
    ]
    return skfem.MeshTri(np.array([r * np.cos(angle), r * np.sin(angle)]).reshape(2, -1), triangles), node[-1]


def main(folder="."):
    Path(folder).mkdir(parents=True, exist_ok=True)
    mesh, rim = ring()
    basis = skfem.Basis(mesh, skfem.ElementTriP1(), quadrature=(np.full((2, 1), 1 / 3), np.array([0.5])))
    area, inner, dt = basis.dx[:, 0], basis.complement_dofs(rim), 1 / F / STEPS
    steel = hystfmu.load("energy:NO20", dimensions=2, batch=mesh.nelements)

    def trial(phi, H0):
        H = H0 + basis.interpolate(phi).grad[..., 0].T
        B, tangent = steel.peek(H, dt)
        return H, divergence.assemble(basis, B=B.T[..., None]), np.moveaxis(tangent, 0, -1)[..., None]

    phi, H0_before, iterations, supplied, w_loss = basis.zeros(), np.zeros(2), [], [], []
    for turn in np.arange(1, PERIODS * STEPS + 1) / STEPS:
        H0 = H_PEAK * min(turn, 1) * np.array([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
        H, residual, tangent = trial(phi, H0)
        iterations.append(0)
        while (size := np.linalg.norm(residual[inner])) > 1e-9:
            change = skfem.solve(*skfem.condense(stiffness.assemble(basis, tangent=tangent), -residual, D=rim))
            for share in 0.5 ** np.arange(20):  # the tangent jumps where a particle starts to slip
                H, residual, tangent = trial(phi + share * change, H0)
                if np.linalg.norm(residual[inner]) < size:
                    break
            phi += share * change
            iterations[-1] += 1
            if iterations[-1] > 50:
                raise RuntimeError(f"Newton's method does not converge at {turn:.2f} turns")
        B_before = steel.B
        supplied.append((H0 + H0_before) / 2 @ (area @ (steel.step(H, dt) - B_before)))
        w_loss.append(steel.w_loss)
        H0_before = H0

    density = (w_loss[-1] - w_loss[-1 - STEPS]) * F
    results = {"supplied": sum(supplied[-STEPS:]) * F, "lost": area @ density, "mean": area @ density / area.sum()}
    results |= {"highest": density.max(), "iterations": np.mean(iterations)}
    print(f"A metre of stack takes {results['supplied']:.2f} W at the rim, and loses {results['lost']:.2f} W")
    print(f"The loss density is {results['mean']:.0f} W/m3 in the mean, and {results['highest']:.0f} at most")
    print(f"A solve takes {results['iterations']:.1f} Newton steps")

    figure = Figure(figsize=(5.5, 4.4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.tripcolor(*mesh.p * 1e3, mesh.t.T, density / 1e3), label="hysteresis loss [kW/m³]")
    axes.set(aspect=1, xlabel="x [mm]", ylabel="y [mm]")
    figure.savefig(Path(folder, "rotating_field.png"))
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
