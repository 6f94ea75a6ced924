name: sound
data: {pool: sound.csv}
columns: {id: id, key: [text], group: [customer]}
split: {test: 0.5, holdout: 0}
