"""Ridge logistic regression on named inputs, with coefficients in the inputs' own units."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from pipeline.networks.calibration import Linear


def fit_logistic(
    rows: Sequence[Mapping[str, float]],
    answers: Sequence[bool],
    names: Sequence[str],
    *,
    inverse_penalty: float,
    weights: Sequence[float] | None = None,
) -> Linear:
    inputs = np.array([[row[name] for name in names] for row in rows])
    # Unscaled, the penalty would fall on fractions and spare millilitres.
    scaler = StandardScaler().fit(inputs)
    model = LogisticRegression(alpha=1 / inverse_penalty, solver="newton-cholesky")
    coefficients = model.fit(scaler.transform(inputs), answers, weights).coef_[0] / scaler.scale_
    return Linear(
        coefficients=dict(zip(names, coefficients.tolist(), strict=True)),
        intercept=float(model.intercept_[0] - coefficients @ scaler.mean_),
    )
