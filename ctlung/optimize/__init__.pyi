from .breeding import Breeding as Breeding
from .genetic import genetic_algorithm as genetic_algorithm
from .thermal import iteo as iteo
from .thermal import teo as teo
