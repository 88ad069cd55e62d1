from .export import export_model as export_model
from .genetic_search import GeneticNetworkClassifier as GeneticNetworkClassifier
from .genetic_search import GeneticSVMClassifier as GeneticSVMClassifier
from .iteo_mlp import ITEOMLPClassifier as ITEOMLPClassifier
from .iteo_selector import ITEOSelector as ITEOSelector
from .model import Model as Model
from .model import load_model as load_model
from .network_classifier import NetworkClassifier as NetworkClassifier
