"""Keeping the store right across other hubs, restores and a clock that goes back."""
