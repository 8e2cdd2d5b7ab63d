package redistest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// StartOneNodeCluster starts a server that has every slot, and so refuses a call
// that mixes them, as serverless offerings do.
func StartOneNodeCluster(t testing.TB) *Server {
	t.Helper()
	node := startNode(t)
	args := []any{"cluster", "addslots"}
	for slot := range clusterSlots {
		args = append(args, slot)
	}
	node.Do(args...)
	node.AwaitCluster()
	return node
}

// AwaitCluster waits until the node serves its slots.
func (s *Server) AwaitCluster() {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close()
	Eventually(s.t, "the node serves", func() bool { // it answers with an error while it loads its data
		return strings.Contains(client.ClusterInfo(s.t.Context()).Val(), "cluster_state:ok")
	})
}

// StartShardingProxy starts twemproxy before three servers, and returns its address.
// It runs a script on its first key's server, whatever the others are. It heeds
// hash tags only if told to. The test is skipped if the program is missing.
func StartShardingProxy(t testing.TB, hashTags bool) string {
	t.Helper()
	binary, err := exec.LookPath("nutcracker")
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/nutcracker"); err != nil {
			t.Skipf("needs twemproxy, which `make test` installs where there is apt: %v", err)
		}
	}
	addr := fmt.Sprint("127.0.0.1:", freePort(t))
	config := fmt.Sprintf("pool:\n  listen: %s\n  redis: true\n", addr)
	if hashTags {
		config += "  hash_tag: \"{}\"\n"
	}
	config += "  servers:\n"
	for i := range 3 {
		config += fmt.Sprintf("   - %s:1 shard%d\n", Start(t).Addr, i)
	}
	file := filepath.Join(t.TempDir(), "nutcracker.yml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(binary, "-c", file, "-a", "127.0.0.1", "-s", fmt.Sprint(freePort(t)))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	Eventually(t, "twemproxy listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return Link{NoHandshake: true}.Start(t, addr).Addr
}
