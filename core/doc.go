// Package core limits traffic. A service mounts its rules with an adapter: ginlimit,
// echo5limit, echolimit, chilimit (also for net/http and Connect) or grpclimit.
// Package event applies them to sockets, package outbound to the calls that a
// service makes, and [Gate.Do] to any other work.
//
// A [Rule] applies a [Limit] to a [Key]. A [Limiter] knows the clients and has
// the store that keeps their counts. A [Gate] holds rules and hands out a [Pass],
// by which a request is allowed or refused:
//
//	limiter, err := core.New(core.Config{})
//	router.Use(ginlimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// Use a rate, such as [SlidingWindow], to hold back one client; a quota, with [Calendar],
// for what a customer's plan includes; and [Adaptive] to protect the service as a whole.
//
// The rules of one gate give one verdict, and a refused request spends none of
// them. A mistake in a rule or a config is an error when the gate or the
// limiter is made, naming the rule, the field and the mend.
package core
