"""`python -m edge_runtime` is the command line."""

from .cli import main

raise SystemExit(main())
