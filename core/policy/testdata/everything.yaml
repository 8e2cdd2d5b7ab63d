# Every field, strategy and key.
trusted_proxies: [private, 203.0.113.0/24]
client_ip_header: X-Real-IP
ipv6_prefix: 56
max_body: 1MiB
max_waiters: 500
headers: both
allow: [192.0.2.0/24]
deny:
  - 198.51.100.7
  - 2001:db8::/32
  - user:mallory
strategy: fixed-window

x-strict: &strict
  on_store_error: closed
  ignore_allow: true

rules:
  - name: api
    strategy: token-bucket
    limit: 100/1m
    burst: 20
    warm_up: 30s
    routes: [/api/*, "GET /users/{id}"]
    except: [/api/health]
    key: [user, route]
    plans:
      Pro: {limit: 1000/1m, burst: 200}
      team: 5000/1m
      free: {strategy: calendar, limit: 100/day, zone: Asia/Tokyo}
      internal: unlimited
    limit_for: contract
  - name: login
    <<: *strict
    strategy: sliding-window
    limit: 5/15m
    routes: POST /login
    key: [ip, {ignore_case: "json:email"}]
    refund: [2xx, 500-504]
    reset_on: 204
    ban: 1h
    ban_max: 1d
    status: 403
    message: Trop d'essais, réessayez.
  - name: tokens
    limit: 10,000/day
    key: {first_of: [bearer, "header:X-Api-Key", {shown_as: {Org: "func:tenant"}}]}
    cost: tokens
    settle: true
    when: paid
    header: X-Tokens
    on_refuse: page
  - name: even
    strategy: leaky-bucket
    limit: 0.5/s
    queue: 4
    wait: 10s
    key: {join: ["cookie:session", "query:q", "param:id", "form:to"]}
    on_store_error: open
  - name: monthly
    strategy: calendar
    limit: 1000 per month
    zone: Europe/Berlin
    start_day: 17
    warn_at: [1, 57%]
    key: global
    shadow: true
  - name: twice
    strategy: cooldown
    limit: 5s
    key: [user, body]
    local: true
  - name: reports
    strategy: concurrency
    limit: 2
    queue: 10
    drop_oldest: true
  - name: uploads
    strategy: bandwidth
    limit: 512 KiB/s
    upload: true
  - name: chat
    advance: 250ms
    limit: 10/s
    events: [message, typing]
    key: [connection, event]
  - name: deadline
    strategy: unlimited
    timeout: 2.5s
  - name: overload
    limit: adaptive
    max: 500
    latency: 2s
    priority: {Pro: 1, free: -1}
    fair_by: ip
