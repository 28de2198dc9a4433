# ruff: noqa: F401
import ctypes
import errno
import fcntl
import os
import resource
import signal
import socket
import stat
import subprocess
import sys
import threading

libc = ctypes.CDLL(None, use_errno=True)


def call(name, *args):
    result = getattr(libc, name)(*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def fails(expected, function, *args, **options):
    try:
        result = function(*args, **options)
    except OSError as error:
        result = errno.errorcode[error.errno]
    assert result == expected, (function, args, result, expected)
