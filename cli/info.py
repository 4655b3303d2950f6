"""`hystfmu info`"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a shipped model's name, such as energy:NO20, or a model file")


def execute(args: argparse.Namespace) -> None:
    from hystfmu.modelfile import read_model
    from hystfmu.program.cell import CellGraph
    from hystfmu.program.compose import drives
    from hystfmu.program.drives import Direct
    from hystfmu.program.exchange import why_no_exchange

    model = read_model(args.model)
    spec, card = model.spec, model.card
    ports = {port.name: port for port in (spec.drive, spec.response, *spec.inputs, *spec.parameters)}
    exports = ["co-simulation FMU", "C"]
    if not spec.is_predictor and not why_no_exchange(Direct(CellGraph(model), spec.drive.name)):
        exports += ["Model Exchange FMU", *(["Modelica"] if spec.magnetic else [])]
    if spec.has_differential_form and spec.magnetic:
        exports.append("SPICE")
    sections = {
        "Family": [spec.family],
        "Material": [card.material],
        "Class": [card.material_class],
        "Evidence": [card.evidence],
        "Data": [card.data],
        "Credit": [card.credit],
        "Drives": [", ".join(drives(spec))],
        "Dimensions": [", ".join(map(str, sorted(model.specs)))] if len(model.specs) > 1 else [],
        "Exports": [", ".join(exports)],
        "Ports": [f"{name}: {port.description}" for name, port in ports.items() if name in ("x", "y")],
        "Valid ranges": [
            f"{name}: {low:.4g} to {high:.4g} {spec.range_label(name)[1]}" for name, (low, high) in spec.ranges.items()
        ],
        "Errors": [f"{label}: {100 * error:.3g}%" for label, error in card.errors.items()],
        "Notes": card.notes,
    }
    print(model.name)
    for title, lines in sections.items():
        for k, line in enumerate(filter(None, lines)):
            printable = "".join(letter if letter.isprintable() else " " for letter in str(line))
            print(f"  {'' if k else title:<14}{printable}")
