"""The schema, a module per noun. Importing this package puts every table in `SQLModel.metadata`.

Times are seconds since the epoch. Lists and details are JSON text. Both mean the same in either store.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
