"""Tokens and sign-ins."""
