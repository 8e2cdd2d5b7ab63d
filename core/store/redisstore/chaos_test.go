package redisstore_test

import (
	"bytes"
	"context"
	"encoding"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
)

var (
	faultRounds = flag.Int("faults.rounds", 1, "how often TestRandomFaults causes each kind of fault")
	faultSeed   = flag.Uint64("faults.seed", 1, "the seed of TestRandomFaults")
)

const (
	fleetSize  = 3
	chaosSlots = 3
	chaosRate  = 200_000 // bytes a second
)

// persistence makes a server keep all its data when it is killed.
var persistence = []string{"appendonly yes", "appendfsync no"}

// A subject is one strategy under test. Nothing of it lapses during a run.
type subject struct {
	name   string
	limit  core.Limit
	most   int64 // that one key may be served
	weight int64 // of a request in Usage.Used
}

func subjects() []subject {
	noon := time.FixedZone("noon", (12-time.Now().UTC().Hour())*3600)
	return []subject{
		{"sliding", core.SlidingWindow(20, year), 20, 1},
		{"fixed", core.FixedWindow(20, year), 20, 1},
		{"calendar", core.Calendar(20, core.Day, noon), 20, 1},
		{"bucket", core.TokenBucket(20, year), 20, 1},
		{"warm", core.TokenBucket(1000, year).WarmUp(year), 1, 3},
		{"leaky", core.LeakyBucket(20, year).Queue(0), 1, 1},
		{"cooldown", core.Cooldown(year), 1, 1},
	}
}

// A record is what the handlers really did, and what was in calls whose reply was lost.
type record struct {
	mu       sync.Mutex
	requests int
	served   map[[2]string]*[fleetSize]int64 // by rule and user
	doubt    map[string]int64                // by Redis key
	// While a failover loses writes and they are restored, the manual lets a refund be undone, and
	// a charge on a key that several replicas use be left out.
	failingOver           bool
	mayLack               map[[2]string]int64 // This counts the requests served on such keys then, by rule and user.
	writtenBack, refunded map[string]int64    // These count costs sent then, by Redis key.
	running               [fleetSize]int
	bytes                 [fleetSize]int
}

func (rec *record) do(f func()) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	f()
}

// noteCosts is a hook. It reads the costs from the script's input, as driver.lua lays it out.
func (rec *record) noteCosts(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
	var inputs []*seenInput
	for _, cmd := range cmds {
		args, seen := cmd.Args(), new(seenInput)
		if seen.input, _ = args[len(args)-1].(encoding.BinaryMarshaler); seen.input != nil {
			args[len(args)-1] = seen
		}
		inputs = append(inputs, seen)
	}
	err := send(ctx)
	for i, cmd := range cmds {
		failure, input := cmd.Err(), inputs[i].written
		if len(cmds) == 1 {
			failure = err
		}
		if _, refused := errors.AsType[redis.Error](failure); refused || input == nil {
			continue
		}
		const opSize = 37
		for op := range slices.Chunk(input[4:][:opSize*int(binary.LittleEndian.Uint16(input[2:]))], opSize) {
			key := cmd.Args()[2+binary.LittleEndian.Uint16(op[2:])].(string)
			cost := int64(math.Float64frombits(binary.LittleEndian.Uint64(op[11:]))) * int64(binary.LittleEndian.Uint16(op[35:]))
			rec.do(func() {
				switch verb := strategy.Verb(op[8]); {
				case failure != nil:
					rec.doubt[key] += cost
				case rec.failingOver && verb.Returns():
					rec.refunded[key] += cost
				case rec.failingOver && verb == strategy.Restore:
					rec.writtenBack[key] += cost
				}
			})
		}
	}
	return err
}

type seenInput struct {
	input   encoding.BinaryMarshaler
	written []byte
}

func (s *seenInput) MarshalBinary() (_ []byte, err error) {
	s.written, err = s.input.MarshalBinary()
	return s.written, err
}

// A lossyConn loses a script's reply while there are losses to make.
type lossyConn struct {
	*net.TCPConn
	losses *atomic.Int64
	doomed bool
}

func (c *lossyConn) Write(b []byte) (int, error) {
	c.doomed = c.doomed || bytes.Contains(b, []byte("evalsha")) && c.losses.Add(-1) >= 0
	return c.TCPConn.Write(b)
}

func (c *lossyConn) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	if c.doomed {
		return 0, io.EOF
	}
	return n, err
}

// A fleet is replicas under load. New users keep coming, so that each fault meets
// keys that are fresh, half used and full.
type fleet struct {
	t        *testing.T
	servers  redistest.Cluster
	sentinel *redistest.Sentinel // or nil
	subjects []subject
	replicas [fleetSize]*replica
	gates    [fleetSize][]*core.Gate
	start    time.Time
	losses   atomic.Int64
	record
}

func (f *fleet) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &lossyConn{TCPConn: conn.(*net.TCPConn), losses: &f.losses}, nil
}

func (f *fleet) gate(n int, rules ...core.Rule) *core.Gate {
	gate, err := f.replicas[n].limiter.Gate(rules...)
	if err != nil {
		f.t.Fatal(err)
	}
	return gate
}

func (f *fleet) connect() redis.UniversalClient {
	if f.sentinel != nil {
		options := f.sentinel.Options()
		options.Dialer = f.dial
		return closing(f.t, redis.NewFailoverClient(options))
	}
	return closing(f.t, redis.NewUniversalClient(&redis.UniversalOptions{Addrs: f.servers.Options().Addrs, Dialer: f.dial}))
}

func (f *fleet) join(n int) {
	client := f.connect()
	client.AddHook(around(f.noteCosts))
	config := impatient
	config.Lease = 4 * time.Second // A slot whose release a failover has lost is held for that long.
	f.replicas[n] = newReplica(f.t, client, config, perUser("slots", core.Concurrency(chaosSlots)))
	for _, s := range f.subjects {
		rule := perUser(s.name, s.limit)
		rule.Refund = func(status int) bool { return status == http.StatusInternalServerError }
		f.gates[n] = append(f.gates[n], f.gate(n, rule, perUser("burst", core.FixedWindow(1e6, 50*time.Millisecond))))
	}
}

func (f *fleet) newestUser() int { return int(time.Since(f.start) / (600 * time.Millisecond)) }

// request asks one replica under one strategy. Every other user keeps to one replica.
func (f *fleet) request(r *rand.Rand) {
	n, which, id := r.IntN(fleetSize), r.IntN(len(f.subjects)), f.newestUser()+r.IntN(3)
	if id%2 == 0 {
		n = id % fleetSize
	}
	name, status := fmt.Sprint(id), []int{200, 200, 200, 500}[r.IntN(4)]
	pass, _ := f.gates[n][which].Enter(context.Background(), user(name))
	key := [2]string{f.subjects[which].name, name}
	f.do(func() {
		if f.requests++; f.served[key] == nil {
			f.served[key] = new([fleetSize]int64)
		}
		if pass.Allowed && status == 200 {
			if f.served[key][n]++; f.failingOver && id%2 == 1 {
				f.mayLack[key]++
			}
		}
	})
	time.Sleep(time.Duration(r.IntN(3)) * time.Millisecond)
	pass.Done(status)
}

// revisit has each replica decide on each key, and so restore what it knows.
func (f *fleet) revisit() {
	var keys [][2]string
	f.do(func() { keys = slices.Collect(maps.Keys(f.served)) })
	for _, r := range f.replicas {
		for _, key := range keys {
			redistest.Eventually(f.t, "a key can be read", func() bool {
				_, err := r.limiter.Peek(context.Background(), key[0], user(key[1]))
				return err == nil
			})
		}
	}
}

// failOver cuts a standby off from its primary for a while, and then promotes it.
func (f *fleet) failOver(r *rand.Rand, primary, standby *redistest.Server, promote func()) {
	f.do(func() { f.failingOver = true })
	standby.CatchUp(primary)
	standby.CutOff()
	time.Sleep(time.Duration(r.IntN(800)) * time.Millisecond)
	promote()
	f.revisit()
	f.do(func() { f.failingOver = false })
}

func (f *fleet) holdSlot(n int) {
	_ = f.replicas[n].gate.Do(context.Background(), user("u"), func(context.Context) error { // most are refused
		f.do(func() {
			if f.running[n]++; f.running[n] > chaosSlots {
				f.t.Errorf("replica %d runs %d handlers", n, f.running[n])
			}
		})
		time.Sleep(20 * time.Millisecond)
		f.do(func() { f.running[n]-- })
		return nil
	})
	time.Sleep(10 * time.Millisecond)
}

func (f *fleet) download(n int) func() {
	rule := core.Rule{Name: "bytes", Limit: core.Bandwidth(chaosRate, time.Second)}
	handler := limited(f.gate(n, rule), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		written, _ := w.Write(make([]byte, chaosRate/10))
		f.do(func() { f.bytes[n] += written })
	}))
	return func() { handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) }
}

// load runs until stop is called.
func (f *fleet) load() (stop func()) {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Hour)
	var wg sync.WaitGroup
	repeat := func(work func()) {
		wg.Go(func() {
			for ctx.Err() == nil {
				work()
				time.Sleep(4 * time.Millisecond)
			}
		})
	}
	for i := range 4 * fleetSize {
		r := rand.New(rand.NewPCG(*faultSeed, uint64(i)))
		repeat(func() { f.request(r) })
		repeat(func() { f.holdSlot(i % fleetSize) })
	}
	for n := range fleetSize {
		repeat(f.download(n))
	}
	stop = func() {
		cancel()
		wg.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

// faults returns the faults that servers can have. Each ends before it returns.
func (f *fleet) faults(r *rand.Rand) []func() {
	servers := f.servers
	some := func() *redistest.Server { return servers[r.IntN(len(servers))] }
	freeze := func() {
		server := some()
		server.Freeze()
		time.Sleep(time.Duration(100+r.IntN(700)) * time.Millisecond)
		server.Thaw()
	}
	restart := func(start func(*redistest.Server)) func() {
		return func() {
			server := some()
			server.Kill()
			time.Sleep(time.Duration(r.IntN(500)) * time.Millisecond)
			if start(server); len(servers) > 1 {
				server.AwaitCluster()
			}
			time.Sleep(300 * time.Millisecond)
			f.revisit()
		}
	}
	kill, wipe := restart((*redistest.Server).Restart), restart((*redistest.Server).RestartEmpty)
	lose := func() { f.losses.Store(1 + r.Int64N(8)) }
	if s := f.sentinel; s != nil {
		return []func(){freeze, wipe, lose, func() {
			f.failOver(r, s.Primary, s.Replica, s.FailOver)
			s.Rejoin()
			servers[0] = s.Primary
		}}
	}
	if len(servers) == 1 {
		return []func(){freeze, freeze, kill, wipe, lose}
	}
	promote := func() {
		at := r.IntN(len(servers))
		standby := servers.AddReplica(f.t, servers[at], persistence...)
		f.failOver(r, servers[at], standby, func() { servers.Promote(at, standby) })
	}
	migrate := func() {
		at := r.IntN(len(servers))
		keys := slices.DeleteFunc(keysOf(servers[at]), func(key string) bool { return !strings.Contains(key, ":burst:") })
		if len(keys) > 0 {
			slot, _ := servers[at].Do("cluster", "keyslot", keys[0]).Int64()
			servers.Migrate(slot, servers[at], servers[(at+1)%len(servers)], func() { time.Sleep(5 * time.Millisecond) })
		}
	}
	return []func(){freeze, freeze, kill, wipe, promote, lose, migrate, migrate}
}

func (f *fleet) check() {
	t, elapsed := f.t, time.Since(f.start)
	f.losses.Store(0)
	var noticed uint64
	for n, r := range f.replicas {
		r.awaitWriteBack()
		noticed += r.store.Stats().Losses
		if most := chaosRate * (1 + elapsed.Seconds()); float64(f.bytes[n]) > most {
			t.Errorf("replica %d sent %d bytes, and may send %.0f", n, f.bytes[n], most)
		}
	}
	want(t, "losses have been noticed", noticed > 0, true)
	// One more replica reads the counts, and shows which key it has read.
	var read atomic.Pointer[string]
	client := f.connect()
	client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
		if cmds[0].Name() == "evalsha" {
			read.Store(new(cmds[0].Args()[3].(string)))
		}
		return send(ctx)
	}))
	rules := []core.Rule{perUser("slots", core.Concurrency(chaosSlots))}
	for _, s := range f.subjects {
		rules = append(rules, perUser(s.name, s.limit))
	}
	observer := newReplica(t, client, redisstore.Config{}, rules...)
	var served, missing, extra, doubt, worst int64
	for key, byReplica := range f.served {
		s := f.subjects[slices.IndexFunc(f.subjects, func(s subject) bool { return s.name == key[0] })]
		used := (observer.used(s.name, key[1]) + s.weight/2) / s.weight
		all, inDoubt := byReplica[0]+byReplica[1]+byReplica[2], f.doubt[*read.Load()]
		mayLack, mayBeExtra := f.mayLack[key], f.refunded[*read.Load()]
		if slices.Max(byReplica[:]) < all {
			mayLack += f.writtenBack[*read.Load()]
		}
		if slices.Max(byReplica[:]) > s.most+mayLack {
			t.Errorf("%v: the replicas served %v, and each may serve %d", key, *byReplica, s.most)
		}
		if used < all-inDoubt-mayLack || used > all+inDoubt+mayBeExtra {
			t.Errorf("%v: Redis counts %d, with %v served, %d in doubt, and %d charges and %d refunds in a failover",
				key, used, *byReplica, inDoubt, mayLack, mayBeExtra)
		}
		served, missing, extra, doubt = served+all, missing+max(all-used, 0), extra+max(used-all, 0), doubt+inDoubt
		worst = max(worst, 100*all/s.most)
	}
	if f.sentinel != nil || len(f.servers) > 1 {
		redistest.Eventually(t, "no slot is held", func() bool { return observer.used("slots", "u") == 0 })
	}
	want(t, "slots held", observer.used("slots", "u"), 0)
	t.Logf("%v: %d requests on %d keys, %d served; Redis lacks %d and has %d too many, with %d in doubt; the most for a key was %d%% of its limit",
		elapsed.Round(time.Second), f.requests, len(f.served), served, missing, extra, doubt, worst)
}

// TestMain checks that no goroutine is left.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	for _, topology := range []string{"one server", "Sentinel", "cluster"} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			f := &fleet{t: t, subjects: subjects()}
			f.served, f.doubt = map[[2]string]*[fleetSize]int64{}, map[string]int64{}
			f.mayLack, f.writtenBack, f.refunded = map[[2]string]int64{}, map[string]int64{}, map[string]int64{}
			switch topology {
			case "cluster":
				f.servers = redistest.StartCluster(t, persistence...)
			case "Sentinel":
				f.sentinel = redistest.StartSentinel(t)
				f.servers = append(f.servers, f.sentinel.Primary)
			default:
				f.servers = append(f.servers, redistest.Start(t, persistence...))
			}
			for n := range fleetSize {
				f.join(n)
			}
			f.start = time.Now()
			stop, r := f.load(), rand.New(rand.NewPCG(*faultSeed, 0))
			faults := slices.Repeat(f.faults(r), *faultRounds)
			for _, i := range r.Perm(len(faults)) {
				time.Sleep(time.Duration(100+r.IntN(500)) * time.Millisecond)
				faults[i]()
			}
			time.Sleep(300 * time.Millisecond)
			stop()
			t.Logf("seed %d, %d faults", *faultSeed, len(faults))
			f.check()
		})
	}
}
