// Package routertest tests guards on Gin, Echo and Chi, with real WebSockets. It
// stands apart so that package event's users do not depend on all of those.
package routertest
