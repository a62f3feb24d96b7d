"""Run by the project's own Python, which may be old: makes a virtualenv, and describes the interpreter."""

import glob
import json
import os
import site
import sys
import venv

venv.EnvBuilder(symlinks=True, clear=True).create(sys.argv[1])
user_site = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
sites = {*user_site, *site.getsitepackages()}
described = {
    "sites": [path for path in dict.fromkeys(sys.path) if path in sites and os.path.isdir(path)],  # noqa: PTH112
    "prefix": sys.prefix,
    "pip_wheels": glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip-*.whl"),  # noqa: PTH120, PTH207
}
print(json.dumps(described))
