from .metrics import Estimate as Estimate
from .metrics import Scores as Scores
from .metrics import classification_scores as classification_scores
from .roc import Roc as Roc
from .roc import roc_curve as roc_curve
from .splits import grouped_folds as grouped_folds
