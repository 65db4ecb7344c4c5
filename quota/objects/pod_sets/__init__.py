"""Which pods an object stands for. `table.py` has the kinds. Private to fairweir."""
