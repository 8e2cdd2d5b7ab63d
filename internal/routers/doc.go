// Package routers holds the one suite of HTTP tests that Gin, Echo v4 and v5 and
// Chi all pass. It is a package of its own, so that no adapter's tests bring the
// other frameworks into a user's go.sum.
package routers
