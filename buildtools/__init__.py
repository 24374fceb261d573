"""The native build, as setup.py runs it."""
