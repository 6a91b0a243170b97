"""The exceptions that Stratir raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stratir._sim import Finding


class Error(RuntimeError):
    """Any failure. The message gives the cause, the source line, and a remedy where there is one."""

    __module__ = "stratir"


class ScheduleError(Error):
    """A schedule primitive was refused, and the schedule is as it was."""

    __module__ = "stratir"


class CheckError(Error):
    """`stratir.check` met faults. The message shows them all, and `findings` has them as data."""

    __module__ = "stratir"
    findings: "tuple[Finding, ...]" = ()
