"""Measures cardiac cine MRI. Research use, not a medical device.

result = cinebeat.analyze("STUDY_FOLDER")
result.values["lv_ef_percent"]
"""

from cinebeat._analyze import analyze
from cinebeat._result import CineResult
from pipeline.networks.model_folder import ModelError
from pipeline.types import LV, MYOCARDIUM, RV
from worker import __version__

__all__ = ["LV", "MYOCARDIUM", "RV", "CineResult", "ModelError", "__version__", "analyze"]
