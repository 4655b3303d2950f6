"""The licences and the list of outside needs, where the FMI standard wants them."""

from importlib.metadata import distributions

from hystfmu.circuit.network import Network
from hystfmu.modelfile import ModelFile

_NEEDS = {
    "onnxruntime": "The C++ standard library, and on Linux glibc 2.28 or later. onnxruntime is in resources/.\n",
    "python": "A host that runs in Python 3.11 or later, with the version of hystfmu that wrote this FMU.\n"
    "On Linux, glibc 2.32 or later.\n",
}
_CUDA = "An NVIDIA GPU, its driver, and the CUDA and cuDNN libraries that onnxruntime-gpu names.\n"


def documentation(source: ModelFile | Network, engine: str, device: str) -> dict[str, bytes]:
    cards = [model.card for model in (source.materials.values() if isinstance(source, Network) else [source])]
    credit = "\n".join(dict.fromkeys(f"{card.data}\n{card.credit}\n" for card in cards if card.credit))
    sections = {"hystfmu, which wrote this FMU and its code": _licence("hystfmu"), "The data behind the model": credit}
    if engine == "python":
        sections["pythonfmu, whose library is in resources/"] = _licence("pythonfmu")
    if engine == "onnxruntime":
        sections["onnxruntime"] = "See LICENSE and ThirdPartyNotices.txt in resources/.\n"
    files = {
        "licenses/license.txt": "\n".join(f"== {title} ==\n\n{text}" for title, text in sections.items() if text),
        "licenses/data-credit.txt": credit,
        "externalDependencies.txt": _NEEDS.get(engine, "") + (_CUDA if device == "cuda" else ""),
    }
    return {f"documentation/{name}": text.encode() for name, text in files.items() if text}


def _licence(package: str) -> str:
    """The text that the package was installed with, or else the licence's name."""
    texts = (each.read_text(name) for each in distributions(name=package) for name in ("licenses/LICENSE", "LICENSE"))
    return next(filter(None, texts), "MIT License\n")
