"""One module for each folder of the data, with a function ``build(data, sources)``."""
