"""The errors that hystfmu raises for bad input. The command prints them without a traceback."""


class HystfmuError(Exception):
    """Base of all errors whose message names a cause that the user can mend."""


class InputError(HystfmuError, ValueError):
    """A value, option or data file cannot be used."""


class RunawayError(InputError):
    """A core makes more heat than it sheds, until it saturates or reaches its Curie point."""


class ModelError(HystfmuError, ValueError):
    """A model is unknown or damaged, or cannot do what was asked of it."""


class EngineError(HystfmuError, RuntimeError):
    """An engine or device cannot run this model on this machine."""


class OutOfRangeWarning(UserWarning):
    """No data stand behind an answer. The message names the quantity and the range that the data cover."""
