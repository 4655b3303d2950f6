"""`hystfmu fit`"""

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hystfmu.cli.data_options import add_data_options, assignment, data_options
from hystfmu.errors import HystfmuError
from hystfmu.training.registry import family_names, find_family


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("family", choices=family_names())
    parser.add_argument("data", nargs="*", help="files or MagNet folders of one material, or openmagnetics:NAME")
    parser.add_argument("-o", "--output", required=True, help="the model file to write, NAME.onnx")
    group = parser.add_argument_group("training")
    group.add_argument("--start", metavar="MODEL", help="continue from a shipped model or a model file")
    group.add_argument("--seed", type=int, help="the same seed gives the same model (default: 0)")
    group.add_argument("--device", choices=("cpu", "cuda"), help="default: cpu")
    group.add_argument("--effort", type=float, metavar="X", help="scales the number of iterations (default: 1)")
    group.add_argument("--holdout", type=float, metavar="SHARE", help="the data to test on (default: 0.15)")
    group.add_argument(
        "--set", type=assignment, action="append", default=[], metavar="NAME=VALUE", help="a setting of the family"
    )
    group.add_argument(
        "--help-settings", action=_ListSettings, metavar="FAMILY", help="list what --set takes for a family, and exit"
    )
    add_data_options(parser)


class _ListSettings(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, family: Any, option: Any = None) -> None:
        try:
            settings = find_family(family).settings
        except HystfmuError as error:
            parser.error(str(error))
        print("\n".join(map(str, settings)) or f"{family} has no settings")
        parser.exit()


def execute(args: argparse.Namespace) -> None:
    from hystfmu.training.fitting import fit

    find_family(args.family)  # it says if the extra is missing, which has the progress bars too
    names = ("output", "start", "seed", "device", "effort", "holdout")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    settings = {name: _setting(value) for name, value in args.set}
    with _progress_bars() as progress:
        result = fit(args.family, *args.data, progress=progress, settings=settings, **given, **data_options(args))
    cautions = (*result.misses, *result.guesses)
    for caution in cautions:
        print(caution)
    print(f"Wrote {result.path}, from {result.card.data}")
    for title, lines in {
        "Notes": result.card.notes[len(cautions) :],
        "Errors": [f"{100 * error:6.2f}%  {label}" for label, error in result.card.errors.items()],
        "Simulator rules": list(map(str, result.rules)),
    }.items():
        if lines:
            print(title, *lines, sep="\n  ")


def _setting(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


@contextmanager
def _progress_bars() -> Iterator[Callable[[str, float, float], None]]:
    """One line that a terminal redraws. A log gets a line for each stage."""
    from tqdm import tqdm

    form = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}"
    stages: list[str] = []
    with tqdm(desc="reading", total=1, bar_format=form, leave=False, disable=None, miniters=0) as bar:

        def show(stage: str, done: float, error: float) -> None:
            bar.set_postfix_str("" if math.isnan(error) else f"error {error:.3g}", refresh=False)
            if stage not in stages[-1:]:
                stages.append(stage)
                bar.set_description_str(stage, refresh=False)
                bar.reset()
                if bar.disable:
                    print(f"{stage} ...", file=sys.stderr)
            bar.update(min(done, 1) - bar.n)

        yield show
