"""Why a comparison could not be made, and what the user can do about it."""

import re

NEEDS_SAMPLES = "Supply `samples` to have them compared."
NEEDS_OTHER_SAMPLES = "Supply other `samples` to have them compared."
NO_SAMPLES_CAN_HELP = "Compare them on your own data, in the runtime that you deploy with."
NEEDS_MEMORY = "Run it again with more memory, or pin smaller sizes."

_LACKS_A_KERNEL = re.compile(
    r"only supports|(not|n't) (currently |yet )?(supported|implemented)|unsupported|not_implemented|cannot compute"
    r"|can't be converted to MLDataType",
    re.IGNORECASE,
)


class Inconclusive(Exception):  # noqa: N818 - a verdict, not an error
    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause)
        self.cause, self.next_step = cause, next_step


class KernelMissing(Inconclusive):
    def __init__(self, error: Exception) -> None:
        super().__init__(f"The runtime cannot run the original: {brief(error)}.", NO_SAMPLES_CAN_HELP)


def brief(error: Exception | str) -> str:
    """A runtime's message on one line, shortened for the report."""
    text = " ".join(str(error).split()).rstrip(".")
    return text if len(text) <= 400 else f"{text[:100]} ... {text[-300:]}"


def lacks_a_kernel(error: Exception) -> bool:
    """Some runtimes load a model, and say only when it runs that they cannot. No other input would change that."""
    return bool(_LACKS_A_KERNEL.search(str(error)))


def explain(doubts: dict[str, Inconclusive], changes: int, checked: int) -> str:
    """The causes by their entries' labels, then whether the model can be used, then what to do next."""
    causes = " ".join(f"{label}{doubt.cause}" for label, doubt in doubts.items())
    if not changes:
        return f"{causes} The model can be used as the original is: nothing was rewritten, so nothing more is needed."
    if checked == changes:
        usable = "The model can be used: each change was run as before and after fragments, and they agree"
    elif checked:
        usable = (
            f"Use the model with care: {checked} of the {changes} changes were run as before and after fragments, and "
            "agree, and the others were not run"
        )
    else:
        usable = "Use the model with care: no fault was found, but no change was run"
    steps = " ".join(dict.fromkeys(doubt.next_step for doubt in doubts.values()))
    return f"{causes} {usable}. The two whole models were not compared. {steps}"
