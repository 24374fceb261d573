"""Each published loss has a file here, and an entry in `loss/named.py`."""
