from .glcm import glcm_features as glcm_features
from .glcm import glcm_matrix as glcm_matrix
from .sets import GlcmSettings as GlcmSettings
from .sets import extract_features as extract_features
