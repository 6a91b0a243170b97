"""python -m stratir is the `stratir` command."""

import sys

from stratir._cli import main

sys.exit(main())
