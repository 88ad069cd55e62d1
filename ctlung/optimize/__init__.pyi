from .breeding import Breeding as Breeding
from .genetic import genetic_algorithm as genetic_algorithm
