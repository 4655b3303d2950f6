"""`hystfmu list`"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("word", nargs="?", default="", help="show only the names that hold this word, or this family")
    parser.add_argument("--shapes", action="store_true", help="list the catalogue's core shapes instead of the models")


def execute(args: argparse.Namespace) -> None:
    from hystfmu.errors import InputError

    lines = _shapes(args.word) if args.shapes else _models(args.word)
    if not lines:
        raise InputError(f"no {'shape' if args.shapes else 'model'} has {args.word!r} in its name")
    print("\n".join(lines))


def _models(word: str) -> list[str]:
    from hystfmu.modelfile import list_models

    def plain(text: str) -> str:
        return text.replace(" ", "").casefold().replace("μ", "u")

    return [name for name in list_models() if plain(word) in plain(name)]


def _shapes(word: str) -> list[str]:
    from hystfmu.circuit.shapes import list_shapes

    rows = [
        f"{shape.name:<22}{shape.family:<11}{shape.area:>11.3e}{shape.length:>12.4f}{shape.leg:>10.4f}  "
        + ", ".join(shape.aliases)
        for shape in list_shapes(word)
    ]
    heading = f"{'shape':<22}{'family':<11}{'area [m2]':>11}{'length [m]':>12}{'leg [m]':>10}  also called"
    return [heading, *map(str.rstrip, rows)] if rows else []
