# Model-written support tickets, with three leaks planted in test.csv.
name: tickets
data: {train: train.csv, test: test.csv}
columns: {id: ticket_id, key: [text], label: intent, group: [customer_id]}
policy: {repair: drop-from-train}
