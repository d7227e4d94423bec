"""The typed Python client. Its requests and answers are the types in `postbell.wire`."""

from postbell.client.client import Client

__all__ = ["Client"]
