// Package core is a rate limiter, with concurrency limits and load shedding, for HTTP, gRPC,
// sockets and any other work. It counts in memory or in a shared store such as Redis.
//
// A [Rule] applies a [Limit] to a [Key]. A [Limiter] identifies clients and has the store.
// A [Gate] holds rules and gives each request a [Pass], which allows or refuses it.
//
//	limiter, err := core.New(core.Config{})
//	router.Use(ginlimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// The rules of one gate give one verdict, and a refused request spends none of them. An invalid
// rule or config is an error at start-up, which names the rule, the field and the fix.
//
// # Apply rules
//
//   - To a router: package ginlimit, echolimit, echo5limit, or chilimit (also for net/http and Connect).
//   - To a gRPC server: package grpclimit.
//   - To sockets: package [github.com/sluice/sluice/core/event].
//   - To the calls that a service makes: package [github.com/sluice/sluice/core/outbound].
//   - To any other work: [Limiter.Gate], and then [Gate.Do] or [Gate.Enter].
//
// # Choose a limit
//
//   - Hold back one client: [SlidingWindow], [TokenBucket], [FixedWindow] or [Cooldown].
//   - Enforce a customer's quota: [Calendar], with [Rule.Plans].
//   - Delay requests instead of refusing them: [LeakyBucket] or [Rule.Wait].
//   - Cap requests in flight, or bytes: [Concurrency] or [Bandwidth].
//   - Protect the whole service from overload: [Adaptive].
//
// # Choose what is counted
//
//   - Tell clients apart: [ByIP], [ByUser], [ByHeader], [ByJSON] and the other functions
//     that return a [Key]. Behind a proxy, set [Config.TrustedProxies].
//   - Select requests: [Rule.Routes], [Rule.Except] and [Rule.When].
//   - Charge by cost or by outcome: [Rule.Cost], [Settle], [Rule.Refund] and [Config.OnCharge].
//
// # Operate
//
//   - Share limits between replicas: [Config.Store] and [Rule.OnStoreError].
//   - Try or change rules: [Rule.Shadow], [Gate.Update], or a file with package
//     [github.com/sluice/sluice/core/policy].
//   - Act on one client: [Limiter.Peek], [Limiter.Reset], [Limiter.Ban], [Limiter.SetLimit] and [Limiter.Deny].
//   - Watch: [Config.Observe], [Limiter.Stats], and packages [github.com/sluice/sluice/core/metrics]
//     and [github.com/sluice/sluice/core/admin].
//
// # Only for adapters
//
// A service needs none of these names. They are for those who connect another framework,
// protocol or tool, as docs/architecture.md describes.
//
//   - HTTP: [Gate.Serve], [Gate.Mount], [Adapter], [Source], [Framework], [Habits], [Detacher],
//     [PathRouter], [ContextKey], [ProblemJSON], [RefusedError.Plain] and [RefusedError.Answered].
//   - RPCs: [Gate.ServeRPC] and [RPC].
//   - Tools and exporters: [Gate.Cover], [Route], [Key.Sources], [Limiter.Identify],
//     [Limiter.Logger] and [Limiter.RuleNames].
package core
