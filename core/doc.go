// Package core limits traffic: it is what ginlimit and the other adapters
// translate to, and what a program uses directly outside HTTP.
//
// A [Rule] applies a [Limit] to a [Key]. A [Limiter] knows the clients and has
// the store that keeps their counts. A [Gate] holds rules and hands out a [Pass],
// by which a request is allowed or refused:
//
//	limiter, err := core.New(core.Config{})
//	router.Use(ginlimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// The rules of one gate give one verdict, and a refused request spends none of
// them. A mistake in a rule or a config is an error when the gate or the
// limiter is made, naming the rule, the field and the mend.
package core
