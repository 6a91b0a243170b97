"""python -m stratir.compat (script.py | -m module | -c code) [arguments...]"""

import os
import runpy
import sys

from stratir.compat import install


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help") or arguments in (["-m"], ["-c"]):
        asked = arguments[:1] in (["-h"], ["--help"])
        print(
            f"usage: {__doc__}\nRuns Python with `import tvm` giving Stratir.", file=sys.stdout if asked else sys.stderr
        )
        return 0 if asked else 2
    install()
    if arguments[0] == "-m":
        # TVM's own conftest.py loads this plugin, and its test files count on it.
        plugin = ["-p", "tvm.testing.plugin"] if arguments[1] == "pytest" else []
        sys.argv = [arguments[1], *plugin, *arguments[2:]]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(compile(arguments[1], "<string>", "exec"), {"__name__": "__main__"})
    elif os.path.exists(arguments[0]):
        sys.argv = arguments
        sys.path[0] = os.path.dirname(os.path.abspath(arguments[0]))
        runpy.run_path(arguments[0], run_name="__main__")
    else:
        print(f"stratir.compat: there is no file '{arguments[0]}'", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
