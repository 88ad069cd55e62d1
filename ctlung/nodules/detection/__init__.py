"""Finding nodules: candidates, their features, and the models that score them."""
