"""Retrain the shipped models: `python -m hystfmu.training.library DATA -o models`."""

import argparse
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from hystfmu.engines.choice import usable_threads
from hystfmu.training.library import datasheets, energy, hystrnn, paired
from hystfmu.training.library.sharing import share

RECIPES = {
    "energy": energy.build,
    "hystrnn": hystrnn.build,
    "dynamic": paired.build,
    "loss": paired.build,
    "datasheets": datasheets.build,
}


def _executor(workers: int, scheduler: str | None) -> Executor:
    if scheduler:
        from distributed import Client

        return Client(scheduler).get_executor()
    return ProcessPoolExecutor(workers, get_context("spawn"), torch.set_num_threads, (1,))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m hystfmu.training.library", description="Retrain the shipped models."
    )
    parser.add_argument("data", type=Path, help="the folder of the public measurements")
    parser.add_argument("-o", "--output", type=Path, required=True, help="gets a folder of model files for each family")
    parser.add_argument(
        "--family",
        choices=RECIPES,
        action="append",
        help="only this family; dynamic and loss go together, and datasheets are the dynamic models without a network",
    )
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of iterations")
    parser.add_argument("--workers", type=int, default=usable_threads(), help="processes on this machine")
    parser.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler, whose workers see both folders")
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    args.output.mkdir(parents=True, exist_ok=True)
    with _executor(args.workers, args.dask) as executor:
        for build in dict.fromkeys(RECIPES[family] for family in args.family or RECIPES):
            print("Training", " and ".join(name for name, each in RECIPES.items() if each is build), "...", flush=True)
            build(args.data.resolve(), args.output.resolve(), executor, args.effort)
            if build is paired.build:
                share(args.output / "loss")


if __name__ == "__main__":
    main()
