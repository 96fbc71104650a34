"""A Python function, named as `FILE.py:FUNCTION`."""
