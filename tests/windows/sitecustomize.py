"""Wine 8.0 refuses a socket option that Windows 10 has, so this Python is made not to know it."""

import socket

vars(socket).pop("TCP_KEEPIDLE", None)
