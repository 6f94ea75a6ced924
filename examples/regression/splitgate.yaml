# The rows are scikit-learn's make_regression(n_samples=500, n_features=4, noise=10.0,
# random_state=3), to six decimals: the first 400 are train, and the rest are test.
name: regression
data: {train: train.csv, test: test.csv}
columns: {id: id, key: [x0, x1, x2, x3], label: y}
split: {holdout: 100}
metric: {name: rmse, points: {zero_at: 60, full_at: 5}}
candidates:
  linear:
    - sklearn.linear_model.LinearRegression
