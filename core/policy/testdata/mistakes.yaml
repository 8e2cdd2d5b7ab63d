rules:
  - name: login
    limit: 5/15m
    burst: 2
    rotues: [POST /login]
