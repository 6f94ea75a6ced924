name: leaky
data: {pool: leaky.csv}
columns: {id: id, key: [text], group: [customer]}
split: {test: 0.5, holdout: 0}
policy: {near: 0.8, max_set_aside: 0.4}
