"""Each module here is a target. It has two functions, and neither needs atheris:

`check(data: bytes)` raises if the code under test gets that input wrong, and `seeds()` gives inputs to start from.
"""

from pkgutil import iter_modules

NAMES = [module.name for module in iter_modules(__path__)]
