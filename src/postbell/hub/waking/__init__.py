"""The doorbell and the main seat."""
