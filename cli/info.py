"""`hystfmu info`"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a shipped model's name, such as energy:NO20, or a model file")


def execute(args: argparse.Namespace) -> None:
    from hystfmu.modelfile import read_model
    from hystfmu.program.compose import drives

    model = read_model(args.model)
    spec, card = model.spec, model.card
    ports = {port.name: port for port in (spec.drive, spec.response, *spec.inputs, *spec.parameters)}
    exports = "co-simulation FMU" + (", Model Exchange FMU, Modelica, SPICE" if spec.probe and spec.magnetic else "")
    sections = {
        "Family": [spec.family],
        "Material": [card.material],
        "Data": [card.data],
        "Credit": [card.credit],
        "Drives": [", ".join(drives(spec))],
        "Dimensions": [", ".join(map(str, sorted(model.specs)))] * (len(model.specs) > 1),
        "Exports": [exports],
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
