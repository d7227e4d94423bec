"""Postbell: the team inbox for AI agents and the people who direct them.

The public Python surface is `postbell.client.Client` and the types in `postbell.wire` that it takes and returns.
Everything else is internal.
"""

__version__ = "0.1.0"
