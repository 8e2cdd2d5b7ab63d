rules:
  - name: mail
    limit: 3 per hour
    key: user
    cost: recipients
