package remotestore_test

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/storetest"
)

// A server is the least that a driver can be.
type server struct {
	sync.Mutex
	values map[string]string
}

func (*server) Key(counter string, client store.Digest) string {
	return hex.EncodeToString(client[:]) + counter
}

func (*server) Now() time.Time { return time.Now() }

func (s *server) Get(key string) string { return s.values[key] }

func (s *server) Set(key string, value []byte, expires int64) {
	if s.values[key] = string(value); expires <= time.Now().UnixMicro() {
		delete(s.values, key)
	}
}

func (s *server) Exec(_ context.Context, _ driver.Shard, calls []*driver.Call) {
	s.Lock()
	defer s.Unlock()
	for _, call := range calls {
		apply(s, call)
	}
}

func apply(tx *server, call *driver.Call) {
	values := make([]string, len(call.Keys))
	for k, key := range call.Keys {
		values[k] = tx.Get(key) // "" if it is missing
	}
	call.Apply(tx.Now().UnixMicro(), values)
	for k, state := range call.States {
		if state.Changed {
			tx.Set(call.Keys[k], state.Encode(nil, state.Kind), state.Expires())
		}
	}
}

// A loggingServer also keeps overrides. Its version is the length of its log.
type loggingServer struct {
	server
	log []driver.Record
}

func (*loggingServer) LogKey() string { return "log" }

func (s *loggingServer) page(from int) (driver.Page, error) {
	page := driver.Page{Records: slices.Clone(s.log[from:]), Now: time.Now()}
	if len(s.log) > 0 {
		page.Version = driver.Version(strconv.Itoa(len(s.log)))
	}
	return page, nil
}

func (s *loggingServer) ReadLog(ctx context.Context, after driver.Version) (driver.Page, error) {
	return s.Append(ctx, after, nil)
}

func (s *loggingServer) ReadLast(_ context.Context, n int) (driver.Page, error) {
	s.Lock()
	defer s.Unlock()
	return s.page(max(len(s.log)-n, 0))
}

// ReadInForce is never called, because the log has no gaps.
func (*loggingServer) ReadInForce(context.Context, string) (driver.Page, error) { panic("unreachable") }

func (s *loggingServer) Append(_ context.Context, after driver.Version, records []driver.Record) (driver.Page, error) {
	s.Lock()
	defer s.Unlock()
	for _, r := range records {
		r.At = time.Now()
		s.log = append(s.log, r)
	}
	from, _ := strconv.Atoi(string(after)) // "" is 0
	return s.page(from)
}

func TestDriverWithNoOptionalMethod(t *testing.T) {
	storetest.RunDriver(t, func(*testing.T) func() driver.Driver {
		s := &server{values: map[string]string{}}
		return func() driver.Driver { return s }
	})
}

func TestDriverWithALog(t *testing.T) {
	storetest.RunDriver(t, func(*testing.T) func() driver.Driver {
		s := &loggingServer{server: server{values: map[string]string{}}}
		return func() driver.Driver { return s }
	})
}
