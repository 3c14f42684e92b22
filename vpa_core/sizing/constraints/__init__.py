"""The rules that turn a recommendation into the size a container should have. `desired.py` orders them."""
