package redisstore_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests move keys between the nodes of a cluster, which must not pass for a loss or hide one.

// lose does what a restart would, without keeping the node out of the cluster for two seconds.
func lose(server *redistest.Server) {
	server.Do("flushall")
	server.Do("script", "flush")
}

// survey has the replicas learn the cluster's map, and the epoch of each node.
func (s *story) survey(replicas ...*replica) {
	awaitHeartbeat()
	for _, r := range replicas {
		for _, name := range strings.Fields("a b c d e f g h i j k l") {
			r.used("unused", name)
		}
		s.reconnect(r)
	}
}

// migrateCounter moves the slots in which a node has keys of a counter, and leaves the store's own keys where they are.
func migrateCounter(cluster redistest.Cluster, name string, from, to *redistest.Server) {
	for _, key := range keysOf(from) {
		if strings.Contains(key, "}:"+name) {
			slot, _ := from.Do("cluster", "keyslot", key).Int64()
			cluster.Migrate(slot, from, to, func() {})
		}
	}
}

func TestLossAfterAMigration(t *testing.T) {
	t.Parallel()
	cluster, node, m := onCluster(t)
	s := &story{T: t, mishap: m, prefix: "sluice"}
	a := s.start(api(20), perUser("other", core.FixedWindow(20, year)))
	a.admitted(s.user, 3)
	next := cluster[(node+1)%len(cluster)]
	migrateAll(cluster, cluster[node], next)
	s.survey(a)
	lose(cluster[node])
	s.survey(a)
	want(t, "used once its former node has lost its data", a.used("api", s.user), 3)
	lose(next)
	s.survey(a)
	want(t, "used once its new node has", a.used("api", s.user), 3)
	want(t, "used by a key that was last seen on the former node", a.used("other", s.user), 3)
}

// The node that a key moves to has lost other keys, between what two replicas last saw of that one.
func TestMigrationAfterALossRepeatsNoReset(t *testing.T) {
	t.Parallel()
	cluster, node, m := onCluster(t)
	s := &story{T: t, mishap: m, prefix: "sluice"}
	a, b := s.start(api(20)), s.start(api(20))
	s.survey(a, b)
	a.admitted(s.user, 5)
	s.must(a.limiter.Reset(t.Context(), "api", user(s.user)))
	a.admitted(s.user, 1)
	next := cluster[(node+1)%len(cluster)]
	lose(next)
	s.survey(a, b)
	b.admitted(s.user, 2)
	migrateCounter(cluster, "api", cluster[node], next)
	s.survey(a, b)
	for range 2 { // The first call may be what finds that the slot has moved.
		want(t, "used, by the replica that reset the key", a.used("api", s.user), 3)
		want(t, "used, by the other", b.used("api", s.user), 3)
		awaitHeartbeat()
	}
}

// A node that has just joined is empty, and has lost nothing.
func TestMigrationToANewNodeUndoesNoRefund(t *testing.T) {
	t.Parallel()
	cluster, node, m := onCluster(t)
	s := &story{T: t, mishap: m, prefix: "sluice"}
	rule := api(20)
	rule.Refund = core.Succeeded
	a, b := s.start(rule), s.start(rule)
	s.survey(b)
	lose(cluster[(node+1)%len(cluster)]) // Only then does the replica look for lost keys.
	s.survey(b)
	pass := a.enter(s.user)
	b.finish(s.user, http.StatusUnauthorized)
	pass.Done(http.StatusOK)

	cluster = cluster.AddPrimary(t, manualUser(clusterACL))
	from, added := cluster[node], cluster[len(cluster)-1]
	first := int64(node * 16384 / 3)
	for slot := first; slot < first+60; slot++ { // The store needs a slot on each node for its own keys.
		cluster.Migrate(slot, from, added, func() {})
	}
	migrateCounter(cluster, "api", from, added)
	for range 3 {
		s.survey(b)
	}
	want(t, "used", b.used("api", s.user), 1)
	b.wantWarnings(1, 0)
}
