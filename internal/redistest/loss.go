package redistest

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
)

// This file makes servers lose data.

// RestartEmpty is [Server.Restart] without the data that the server has saved. A node keeps its place in a cluster.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.Kill()
	for _, name := range []string{"dump.rdb", "appendonly.aof", "appendonlydir"} {
		if err := os.RemoveAll(filepath.Join(s.dir, name)); err != nil {
			s.t.Fatal(err)
		}
	}
	s.Restart()
}

// AwaitLoaded waits until a restarted server has read its data.
func (s *Server) AwaitLoaded() {
	s.t.Helper()
	Eventually(s.t, "the data is loaded", func() bool { return s.says("\nloading:0", "info", "persistence") })
}

// CatchUp waits until s, a replica, has all that primary has now.
func (s *Server) CatchUp(primary *Server) {
	s.t.Helper()
	offset := func(server *Server) int64 {
		role, _ := server.Do("role").Slice()
		if role[0] == "master" {
			return role[1].(int64)
		}
		return role[4].(int64)
	}
	goal := offset(primary)
	Eventually(s.t, "the replica has caught up", func() bool {
		return s.says("master_link_status:up", "info", "replication") && offset(s) >= goal
	})
}

// CutOff keeps s, a replica, from getting any more of its primary's writes.
func (s *Server) CutOff() {
	s.t.Helper()
	s.Do("config", "set", "masteruser", "nobody")
	s.Do("config", "set", "masterauth", "wrong")
	s.Do("client", "kill", "type", "master")
}

// FailOver kills the primary, and has the sentinel promote the replica. The two fields then change places.
func (s *Sentinel) FailOver() {
	t := s.sentinel.t
	t.Helper()
	s.Primary.Kill()
	client := redis.NewSentinelClient(&redis.Options{Addr: s.sentinel.Addr})
	defer client.Close()
	Eventually(t, "the replica is promoted", func() bool {
		_ = client.Failover(t.Context(), "main") // It is refused while one is under way.
		return strings.Join(client.GetMasterAddrByName(t.Context(), "main").Val(), ":") == s.Replica.Addr
	})
	s.Primary, s.Replica = s.Replica, s.Primary
}

// Rejoin restarts the former primary as the replica, after a failover.
func (s *Sentinel) Rejoin() {
	s.sentinel.t.Helper()
	s.Primary.Do("config", "set", "repl-diskless-sync-delay", "0")
	s.Replica.RestartEmpty()
	s.Replica.Do("config", "set", "masterauth", "")
	s.Replica.Do("replicaof", "127.0.0.1", s.Primary.port())
	s.Replica.CatchUp(s.Primary)
}

// Promote kills node i, and puts its replica in its place.
func (c Cluster) Promote(i int, replica *Server) {
	replica.t.Helper()
	c[i].Kill()
	c[i] = replica
	replica.Do("cluster", "failover", "takeover")
	for _, node := range c {
		Eventually(replica.t, "the promotion is known", func() bool {
			for line := range strings.Lines(node.Do("cluster", "nodes").Val().(string)) {
				if strings.Contains(line, replica.Addr+"@") {
					return strings.Contains(line, "master")
				}
			}
			return false
		})
	}
}

// A Backup is a server's keys: for each its name, the milliseconds that it has left or 0, and its dump.
type Backup [][3]any

// BackUp returns all the server's keys.
func (s *Server) BackUp() (backup Backup) {
	s.t.Helper()
	client, ctx := redis.NewClient(&redis.Options{Addr: s.Addr}), s.t.Context()
	defer client.Close()
	for _, key := range s.Do("keys", "*").Val().([]any) {
		life, _ := client.Do(ctx, "pttl", key).Int64()
		if dump, err := client.Do(ctx, "dump", key).Text(); err == nil { // It may have expired.
			backup = append(backup, [3]any{key, max(life, 0), dump})
		}
	}
	return backup
}

// Rewind leaves the server with the backup's keys and no scripts, as if it had restarted from the backup.
func (s *Server) Rewind(backup Backup) {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close()
	pipe, ctx := client.Pipeline(), s.t.Context()
	pipe.FlushAll(ctx)
	pipe.ScriptFlush(ctx)
	for _, key := range backup {
		pipe.Do(ctx, "restore", key[0], key[1], key[2])
	}
	if _, err := pipe.Exec(ctx); err != nil {
		s.t.Fatal(err)
	}
}
