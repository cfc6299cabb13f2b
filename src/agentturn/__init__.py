"""A durable AI-agent runtime on Temporal.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so that the
command line starts quickly and a workflow loads only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
