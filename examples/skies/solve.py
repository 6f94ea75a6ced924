"""solve.py [MODEL]: a participant's script. It reads train.csv and test.csv where it is run."""

import sys

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

FEATURES = ["presion", "humedad", "viento", "nubosidad", "temperatura"]
MODELS = {
    "linear": LogisticRegression(max_iter=1000),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(n_neighbors=3)),
    "quadratic": make_pipeline(
        PolynomialFeatures(2), StandardScaler(), LogisticRegression(max_iter=2000)
    ),
}


def solve(model: str, train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    fitted = MODELS[model].fit(train[FEATURES], train["cielo"])
    return test[["id"]].assign(cielo=fitted.predict(test[FEATURES]))


if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else "quadratic"
    submission = solve(model, pd.read_csv("train.csv"), pd.read_csv("test.csv"))
    submission.to_csv("submission.csv", index=False)
