package redistest

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Eventually waits until done reports true, and fails t after half a minute.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Do runs one command on a connection of its own, and fails the test on an error.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2})
	defer client.Close()
	cmd := client.Do(s.t.Context(), args...)
	if err := cmd.Err(); err != nil {
		s.t.Fatalf("%v: %v", args, err)
	}
	return cmd
}

// says reports whether the reply to a command contains text.
func (s *Server) says(text string, args ...any) bool {
	return strings.Contains(fmt.Sprint(s.Do(args...).Val()), text)
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

const clusterSlots = 16384

// A Cluster is the primaries of a Redis Cluster. It goes on serving the other
// slots when a node dies.
type Cluster []*Server

// StartCluster starts three nodes, each with a third of the slots.
func StartCluster(t testing.TB, config ...string) Cluster {
	t.Helper()
	c := make(Cluster, 3)
	for i := range c {
		c[i] = startNode(t, config...)
		args := []any{"cluster", "addslots"}
		for slot := i * clusterSlots / len(c); slot < (i+1)*clusterSlots/len(c); slot++ {
			args = append(args, slot)
		}
		c[i].Do(args...)
		c[i].Do("cluster", "set-config-epoch", i+1)
		for _, other := range c[:i] {
			c[i].Do("cluster", "meet", "127.0.0.1", other.port())
		}
	}
	for _, node := range c {
		Eventually(t, "the cluster has formed", func() bool {
			return node.says("cluster_state:ok", "cluster", "info") &&
				node.says("cluster_slots_ok:"+strconv.Itoa(clusterSlots), "cluster", "info")
		})
	}
	return c
}

func startNode(t testing.TB, config ...string) *Server {
	return Start(t, append([]string{"cluster-enabled yes", "cluster-require-full-coverage no", "repl-diskless-sync-delay 0"}, config...)...)
}

// AddPrimary starts a node with no slots, and returns the cluster with it once every node knows it.
func (c Cluster) AddPrimary(t testing.TB, config ...string) Cluster {
	t.Helper()
	added := startNode(t, config...)
	id, _ := added.Do("cluster", "myid").Text()
	for _, node := range c {
		added.Do("cluster", "meet", "127.0.0.1", node.port())
	}
	for _, node := range c {
		Eventually(t, "the node is known", func() bool { return node.says(id, "cluster", "nodes") })
	}
	added.AwaitCluster()
	return append(slices.Clip(c), added)
}

// AddReplica starts a replica of primary, and returns once every node knows it.
func (c Cluster) AddReplica(t testing.TB, primary *Server, config ...string) *Server {
	t.Helper()
	replica, id := startNode(t, config...), primary.Do("cluster", "myid").Val().(string)
	for _, node := range c {
		replica.Do("cluster", "meet", "127.0.0.1", node.port())
	}
	Eventually(t, "the replica knows its primary", func() bool { return replica.says(id, "cluster", "nodes") })
	replica.Do("cluster", "replicate", id)
	for _, node := range c {
		Eventually(t, "the replica is known", func() bool { return node.says("slave "+id, "cluster", "nodes") })
	}
	Eventually(t, "the replica has caught up", func() bool { return replica.says("master_link_status:up", "info", "replication") })
	return replica
}

// Options returns go-redis's default options for the cluster.
func (c Cluster) Options() *redis.ClusterOptions {
	options := new(redis.ClusterOptions)
	for _, node := range c {
		options.Addrs = append(options.Addrs, node.Addr)
	}
	return options
}

// Migrate moves a slot as redis-cli does, one key at a time. It calls between
// after each step, to let traffic meet the slot in that state.
func (c Cluster) Migrate(slot int64, from, to *Server, between func()) {
	source, target := from.Do("cluster", "myid").Val(), to.Do("cluster", "myid").Val()
	to.Do("cluster", "setslot", slot, "importing", source)
	from.Do("cluster", "setslot", slot, "migrating", target)
	for {
		between()
		keys, _ := from.Do("cluster", "getkeysinslot", slot, 1).StringSlice()
		if len(keys) == 0 {
			break
		}
		from.Do("migrate", "127.0.0.1", to.port(), keys[0], 0, 10_000)
	}
	for _, node := range append(Cluster{to, from}, c...) {
		node.Do("cluster", "setslot", slot, "node", target)
	}
}

// A Sentinel watches a primary that has one replica.
type Sentinel struct {
	Primary, Replica *Server
	sentinel         *Server
}

// StartSentinel returns once a failover is possible.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: Start(t, "repl-diskless-sync-delay 0")}
	s.Replica = Start(t, "replicaof 127.0.0.1 "+s.Primary.port())
	Eventually(t, "the replica has caught up", func() bool {
		return s.Replica.says("master_link_status:up", "info", "replication")
	})
	s.sentinel = Start(t, "--sentinel",
		"sentinel monitor main 127.0.0.1 "+s.Primary.port()+" 1",
		"sentinel down-after-milliseconds main 2000",
		"sentinel failover-timeout main 5000")
	Eventually(t, "the sentinel knows the replica", func() bool {
		return s.sentinel.says("master-link-status ok", "sentinel", "replicas", "main")
	})
	return s
}

// Options returns go-redis's default options for the sentinel.
func (s *Sentinel) Options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{s.sentinel.Addr}}
}

// A Ring is servers that know nothing of each other.
type Ring []*Server

// StartRing starts two shards.
func StartRing(t testing.TB) Ring {
	t.Helper()
	return Ring{Start(t), Start(t)}
}

// Options returns go-redis's default options for the ring.
func (r Ring) Options() *redis.RingOptions {
	options := &redis.RingOptions{Addrs: map[string]string{}}
	for i, shard := range r {
		options.Addrs["shard"+strconv.Itoa(i)] = shard.Addr
	}
	return options
}
