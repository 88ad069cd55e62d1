"""The papers' small neural networks, and the ways to train and tune them."""
