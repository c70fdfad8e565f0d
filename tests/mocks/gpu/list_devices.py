"""Prints what is found on a back end's mock driver, and the calls that it took. FAIL names a call that is to fail."""

import ctypes
import json
import os
import sys

import manycore as mc

name = sys.argv[1]
driver = ctypes.CDLL(os.environ[f"MOCK_{name.upper()}"])
driver.mock_calls.restype = ctypes.c_char_p
if "FAIL" in os.environ:
    driver.mock_fail(os.environ["FAIL"].encode(), 999, 0)
(backend,) = [backend for backend in mc.backends() if backend.name == name]
devices = [str(device) for device in mc.devices()]
print(json.dumps([devices, str(mc.current_device()), backend.reason, json.loads(driver.mock_calls())]))
