# The synthetic skies data, with a holdout carved from train. flow.py releases it.
name: skies
data: {train: ../skies/train.csv, test: ../skies/test.csv}
columns:
  id: id
  key: [presion, humedad, viento, nubosidad, temperatura]
  label: cielo
split: {holdout: 0.15}
candidates:
  linear:
    - sklearn.linear_model.LogisticRegression: {max_iter: 1000}
