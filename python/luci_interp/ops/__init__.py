"""One module for each family of operators. Importing this package registers them all."""

import importlib
import os

for _file in sorted(os.listdir(__path__[0])):
    if _file.endswith(".py") and _file != "__init__.py":
        importlib.import_module(f"{__name__}.{_file[:-3]}")
