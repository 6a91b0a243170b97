"""The exceptions that Stratir raises."""


class Error(RuntimeError):
    """Any failure. The message gives the cause, the source line, and a remedy where there is one."""

    __module__ = "stratir"


class ScheduleError(Error):
    """A schedule primitive was refused, and the schedule is as it was."""

    __module__ = "stratir"
