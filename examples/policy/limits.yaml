# yaml-language-server: $schema=../../core/policy/schema.json
trusted_proxies: [private]
allow: [192.0.2.0/24]
deny: [198.51.100.7, "user:mallory"]

rules:
  - name: api
    routes: [/api/*]
    except: [/api/health]
    strategy: token-bucket
    limit: 60/1m
    burst: 10
    key: user # a request without one is counted by its IP
    plans:
      pro: {limit: 600/1m, burst: 100}
      internal: unlimited

  - name: search
    routes: [GET /api/search]
    limit: 20 per minute
    cost: words # a function in main.go

  - name: login
    routes: [POST /login]
    limit: 5/15m
    refund: [2xx] # so only failures count
    ban: 1h

  - name: downloads
    routes: [GET /files/*]
    strategy: bandwidth
    limit: 512 KiB/s
