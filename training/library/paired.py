"""The `loss` and `dynamic` models. Each family learns from the other, so one recipe trains both."""

from concurrent.futures import Executor
from pathlib import Path

from hystfmu.training.family import FitOptions
from hystfmu.training.library import dynamic, loss
from hystfmu.training.library.energy import steels
from hystfmu.training.library.ferrites import Ferrite, ferrites


def build(data: Path, out: Path, executor: Executor, effort: float = 1.0) -> None:
    """An interrupted run resumes from the checkpoints that it left in `out`."""

    def options(job: str) -> FitOptions:
        return FitOptions(effort=effort, checkpoint=out / f".{job}.checkpoint")

    def path(family: str, material: str) -> Path:
        (out / family).mkdir(parents=True, exist_ok=True)
        return out / family / f"{material}.onnx"

    materials: list[Ferrite] = list(ferrites(data).values())
    template = next(each for each in materials if each.name == dynamic.TEMPLATE)
    networks = executor.submit(loss.train_networks, materials, options("loss"))
    start = executor.submit(dynamic.train_template, template, options("template"))
    writing = [executor.submit(dynamic.build_steel, steels(data)["NO20"], path("dynamic", "NO20"), options("NO20"))]

    predictors = [loss.predictor(networks.result(), n, each) for n, each in enumerate(materials)]
    fits = [
        executor.submit(dynamic.train_ferrite, each, start.result(), predictor, options(each.name))
        for each, predictor in zip(materials, predictors, strict=True)
    ]
    cells = [path("dynamic", each.name) for each in materials]
    list(executor.map(dynamic.write_ferrite, [each.result() for each in fits], materials, cells))
    guides = list(executor.map(loss.guide_rows, materials, cells))
    aligned = executor.submit(loss.aligned, networks.result(), materials, guides, options("loss"))
    for n, each in enumerate(materials):
        paths = (path(family, each.name) for family in ("dynamic", "loss"))
        writing.append(executor.submit(loss.write, aligned.result(), n, each, *paths))
    for job in writing:
        job.result()
    for checkpoint in out.glob(".*.checkpoint"):
        checkpoint.unlink()
