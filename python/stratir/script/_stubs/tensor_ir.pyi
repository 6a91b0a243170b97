"""`T`: the language of a function."""

from stratir.script._stubs import axis as axis
from stratir.script._stubs.arithmetic import *  # noqa: F403
from stratir.script._stubs.buffers import *  # noqa: F403
from stratir.script._stubs.intrinsics import *  # noqa: F403
from stratir.script._stubs.kept import *  # noqa: F403
from stratir.script._stubs.structure import *  # noqa: F403
from stratir.script._stubs.values import *  # noqa: F403
