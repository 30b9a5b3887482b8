"""The exception types. Each error derives from `TnetError` and from the matching built-in."""


class TnetError(Exception):
    """The base class of every error that tnet raises explicitly."""


class ArgumentError(TnetError, ValueError):
    """An argument has an invalid value."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type, such as a string in place of a number."""


class StructureError(TnetError, ValueError):
    """The nodes, labels or sizes of a network are inconsistent, or unsupported by the call."""


class UnknownNameError(StructureError, KeyError):
    """No node or label has this name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would show the message in quotes.


class OutOfBoundsError(ArgumentError, IndexError):
    """An index is out of range for the size of its label."""


class NonFiniteError(TnetError, ValueError):
    """An array holds NaN or infinity."""


class RangeError(TnetError, OverflowError):
    """A value overflows or underflows its dtype."""


class TooLargeError(TnetError, MemoryError):
    """A computation would exceed the memory or time limit. Nothing has been allocated for it."""


class AccuracyError(TnetError, ArithmeticError, ValueError):
    """The requested accuracy cannot be reached or cannot be verified."""


class DivergenceError(AccuracyError):
    """The training loss diverged."""


class GradientError(TnetError, NotImplementedError):
    """An input tracks gradients, and the call cannot be differentiated correctly."""


class FileFormatError(TnetError, ValueError):
    """A file is corrupt, is not in tnet's format, or has a newer format version."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it converged. Its result is still returned."""
