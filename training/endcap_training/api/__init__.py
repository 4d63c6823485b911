"""`endcap.check`, `endcap.train` and `endcap.evaluate`. Only the last two import torch, when they are called."""

from endcap_training.api.checking import check
from endcap_training.api.evaluating import evaluate
from endcap_training.api.evaluation_report import EvaluationReport
from endcap_training.api.training import Training, train

__all__ = ["EvaluationReport", "Training", "check", "evaluate", "train"]
