// Package overload simulates services under overload, behind Sluice's real gate and
// behind other adaptive limiters. It runs in virtual time, which only a test can have:
//
//	go test ./overload                                            # the quick tests
//	go test ./overload -v -timeout 30m -run Laws -seeds 0-299     # services drawn at random
//	go test ./overload -v -timeout 30m -run Targets -full         # the manual's table
//	go test ./overload -v -timeout 60m -run Fleets -full          # replicas in a long overload
//	go test ./overload -run Plot -svg FILE
//
// All times in the simulation are in seconds.
package overload
