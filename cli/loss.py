"""`hystfmu loss`"""

import argparse

from hystfmu.cli.data_options import add_data_options
from hystfmu.cli.parameters import add_core_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "materials",
        nargs="+",
        metavar="MATERIAL",
        help="a material such as N87, or a model file. Several, a class such as ferrite or powder, or all, are ranked",
    )
    parser.add_argument("input", metavar="FILE", help="a simulator's output or a table, with the time and B, v or i")
    parser.add_argument("--json", action="store_true", help="print the result as JSON, in SI units and °C")
    parser.add_argument("--plot", metavar="PICTURE", help="draw the loop and the loss over time, as .png, .svg or .pdf")
    parser.add_argument("-o", "--output", metavar="CSV", help="write t, B, H and the loss over the steady stretch")

    record = parser.add_argument_group("waveform", "A column goes by its name or number. V(a,b) is V(a) − V(b).")
    record.add_argument("--B", metavar="COLUMN", help="the flux density")
    record.add_argument("--v", metavar="COLUMN", help="the voltage across the first winding")
    record.add_argument("--i", action="extend", nargs="+", metavar="COLUMN", help="the current of each winding")
    record.add_argument("--B-dc", type=float, metavar="T", help="the mean of B, where the record does not tell it")
    record.add_argument(
        "--between", type=float, nargs=2, metavar="S", help="take just the time between these, steady or not"
    )
    add_data_options(parser, only=("x", "t", "sheet", "decimal", "where", "dt", "f", "sense_turns"))
    add_core_options(parser)

    heat = parser.add_argument_group("temperature")
    heat.add_argument("--T-degC", "--T_degC", type=float, metavar="X", help="the core's temperature in °C")
    heat.add_argument("--R-thermal", type=float, metavar="K/W", help="solve the temperature for this resistance to air")
    heat.add_argument("--T-ambient", type=float, metavar="X", help="the air's temperature in °C, with --R-thermal")


def execute(args: argparse.Namespace) -> None:
    from hystfmu.cli.loss_job import run_job

    run_job(args)
