"""The models by name, the quickest to train first."""

from endcap_models.acf import ACF
from endcap_models.autoencoder import Autoencoder
from endcap_models.base import Model
from endcap_models.edgrec import EDGRec
from endcap_models.lightgcn import LightGCN
from endcap_models.sasrec import SASRec

MODELS: dict[str, type[Model]] = {
    "lightgcn": LightGCN,
    "autoencoder": Autoencoder,
    "edgrec": EDGRec,
    "acf": ACF,
    "sasrec": SASRec,
}
