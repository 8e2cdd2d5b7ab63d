// Package overload simulates a service under overload, behind Sluice's real gate and
// behind other adaptive limiters. It runs in virtual time, which only a test can have:
//
//	go test ./overload                            # a few short scenarios, against their targets
//	go test ./overload -v -run Targets -full      # all of them, beside the peers
//	go test ./overload -run Plot -svg FILE
package overload
