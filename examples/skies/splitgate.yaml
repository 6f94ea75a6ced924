# A synthetic competition: predict the sky from five measurements. The holdout is ready-made.
name: skies
data: {train: train.csv, holdout: holdout.csv, test: test.csv}
columns:
  id: id
  key: [presion, humedad, viento, nubosidad, temperatura]
  label: cielo
metric: {name: f1_macro, points: {zero_at: 0.40, full_at: 0.85}}
candidates:
  linear:
    - sklearn.linear_model.LogisticRegression: {max_iter: 1000}
  neighbours:
    - sklearn.preprocessing.StandardScaler
    - sklearn.neighbors.KNeighborsClassifier: {n_neighbors: 3}
  quadratic:
    - sklearn.preprocessing.PolynomialFeatures: {degree: 2}
    - sklearn.preprocessing.StandardScaler
    - sklearn.linear_model.LogisticRegression: {max_iter: 2000}
submission: {sample: sample.csv}
