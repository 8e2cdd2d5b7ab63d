package redisstore_test

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// isWriteBack tells a write-back from a probe, which has one key.
func isWriteBack(cmds []redis.Cmder) bool {
	return cmds[0].Name() == "evalsha" && strings.Contains(fmt.Sprint(cmds[0].Args()), ":receipt-")
}

// dropCalls fails calls that have been written and have not arrived, and returns their arguments.
func dropCalls(cmds []redis.Cmder) (dropped [][]any) {
	for _, cmd := range cmds {
		args := slices.Clone(cmd.Args())
		input, _ := args[len(args)-1].(encoding.BinaryMarshaler).MarshalBinary()
		args[len(args)-1] = string(input)
		dropped = append(dropped, args)
		cmd.SetErr(io.EOF)
	}
	return dropped
}

func TestWriteBackInDoubtCountsOnce(t *testing.T) {
	t.Parallel()
	for _, topology := range []string{"one server", "cluster"} {
		for _, fault := range []string{"the reply is lost", "the call is lost", "the call arrives after its replacement"} {
			t.Run(topology+"/"+fault, func(t *testing.T) {
				t.Parallel()
				// The user has no more than the manual's ACL.
				var client redis.UniversalClient
				if topology == "cluster" {
					cluster := redistest.StartCluster(t)
					grant(cluster, acl, clusterACL)
					options := cluster.Options()
					options.Username, options.Password = "sluice", "password"
					client = redis.NewClusterClient(options)
				} else {
					server := redistest.Start(t)
					grant([]*redistest.Server{server}, acl)
					client = redis.NewClient(&redis.Options{Addr: server.Addr, Username: "sluice", Password: "password"})
				}
				var cut, armed atomic.Bool
				delayed := make(chan [][]any, 1)
				client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
					switch {
					case cut.Load():
						return errors.New("the wire is cut")
					case !isWriteBack(cmds) || !armed.Swap(false):
						return send(ctx)
					case fault == "the reply is lost":
						want(t, "the call's error", send(ctx), nil)
					}
					delayed <- dropCalls(cmds)
					return io.EOF
				}))
				r := newReplica(t, closing(t, client), redisstore.Config{}, tenAnHour(core.FailLocal))
				r.enter("first")

				const users = 200
				cut.Store(true)
				for i := range users {
					r.admitted(fmt.Sprint(i), 3)
				}
				armed.Store(true)
				cut.Store(false)
				r.awaitWriteBack()
				want(t, "calls that met the fault", len(delayed), 1)
				if fault == "the call arrives after its replacement" {
					for _, args := range <-delayed {
						want(t, "the late call's error", client.Do(t.Context(), args...).Err(), nil)
					}
				}
				wrong := 0
				for i := range users {
					if r.used("api", fmt.Sprint(i)) != 3 {
						wrong++
					}
				}
				want(t, "users with the wrong count", wrong, 0)
				want(t, "in doubt", r.limiter.Stats().Shared.InDoubt, 0)
			})
		}
	}
}

// After so long the receipt may have expired, so its absence proves nothing.
func TestWriteBackInDoubtIsGivenUpAfterALongOutage(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		var away atomic.Bool
		w.intercept.Store(new(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
			if away.Load() {
				return errors.New("the wire is cut")
			}
			err := send(ctx)
			if err == nil && isWriteBack(cmds) {
				away.Store(true)
				return io.EOF
			}
			return err
		})))
		w.outage(func() {
			for i := range 6 {
				r.admitted(fmt.Sprint(i/3), 1)
				synctest.Wait() // A charge made during an attempt to write back would be counted apart.
			}
		})
		time.Sleep(10 * time.Minute)
		want(t, "in doubt", r.limiter.Stats().Shared.InDoubt, 2)
		away.Store(false)
		r.awaitWriteBack()
		want(t, "used", r.used("api", "0"), 3)
	})
}
