"""How the input of a study or a prediction becomes rows of features."""
