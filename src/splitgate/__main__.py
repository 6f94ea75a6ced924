import sys

from splitgate.cli._main import main

sys.exit(main())
