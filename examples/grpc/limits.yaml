# One counter for each client, whichever of the three servers it calls. Edit this while they run.
rules:
  - name: api
    routes: [GET /gin/hello, GET /echo/hello, /grpc.health.v1.Health/Check]
    limit: 3/1m
