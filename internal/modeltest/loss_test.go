package modeltest_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/modeltest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestLostDataOnOneServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	runWithLosses(t, server.Client(t), restarting(server))
}

func TestLostDataOnSentinel(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	runWithLosses(t, redis.NewFailoverClient(sentinel.Options()), rewinding(sentinel.Primary))
}

func TestLostDataOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	runWithLosses(t, redis.NewClusterClient(cluster.Options()), rewinding(cluster[0], cluster[2]))
}

// faults are those of [modeltest.Servers], and how to clean up after a scenario.
type faults struct{ backUp, lose, clean func() }

func restarting(server *redistest.Server) faults {
	return faults{
		backUp: func() { server.Do("save") },
		lose: func() {
			server.Restart()
			server.AwaitLoaded()
		},
		clean: func() {
			server.Do("flushall")
			server.Do("save")
		},
	}
}

// rewinding leaves servers as a failover to a replica that is behind would, without the seconds that it takes.
func rewinding(servers ...*redistest.Server) faults {
	backups := make([]redistest.Backup, len(servers))
	lose := func() {
		for i, server := range servers {
			server.Rewind(backups[i])
		}
	}
	return faults{
		backUp: func() {
			for i, server := range servers {
				backups[i] = server.BackUp()
			}
		},
		lose: lose,
		clean: func() {
			clear(backups)
			lose()
		},
	}
}

func runWithLosses(t *testing.T, client redis.UniversalClient, f faults) {
	defer client.Close()
	client.AddHook(redistest.Clock(time.Now))
	// The client starts its goroutines now. In a bubble, they would keep the clock from moving.
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	// Faults take real time, so they happen outside the bubble.
	calls, done := make(chan func()), make(chan struct{})
	defer close(calls)
	go func() {
		defer close(done)
		for call := range calls {
			call()
			done <- struct{}{}
		}
	}()
	outside := func(call func()) func() {
		return func() {
			calls <- call
			<-done
		}
	}
	modeltest.RunWithLosses(t, func(t *testing.T) modeltest.Servers {
		t.Cleanup(outside(f.clean))
		t.Cleanup(func() { time.Sleep(time.Second) }) // A cluster client sleeps after it has reloaded its slots.
		prefix := rand.Text()
		return modeltest.Servers{BackUp: outside(f.backUp), Lose: outside(f.lose), Open: func() store.Store {
			s := redisstore.New(client, redisstore.Config{Prefix: prefix, Timeout: 10 * time.Second})
			t.Cleanup(func() {
				if err := s.Close(); err != nil {
					t.Error(err)
				}
			})
			return s
		}}
	})
}
