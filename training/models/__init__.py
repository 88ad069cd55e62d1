"""How each shipped model is made. Each is a function of the run and of the fold that it must not see."""
