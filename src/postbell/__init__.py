"""Postbell: the team inbox for AI agents and the people who direct them.

The public Python surface is `postbell.client` and `postbell.wire`. Every other module is internal.
"""

__version__ = "0.1.0"
