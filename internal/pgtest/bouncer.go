package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNoBouncer means that PgBouncer was not found.
var ErrNoBouncer = errors.New("PgBouncer is not installed: install it, or put pgbouncer on PATH")

const bouncerConfig = `[databases]
* = host=127.0.0.1 port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`

// StartBouncer starts PgBouncer in front of s. It is in transaction mode, and hands out the given number
// of connections to each database in turn.
func (s *Server) StartBouncer(ctx context.Context, conns int) (*Server, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian's, which is only on root's PATH
	}
	if err != nil {
		return nil, ErrNoBouncer
	}
	return start(ctx, func(bouncer *Server) error {
		file := filepath.Join(bouncer.dir, "pgbouncer.ini")
		bouncer.process = func(ctx context.Context) *exec.Cmd { return bouncer.command(ctx, program, file) }
		return os.WriteFile(file, fmt.Appendf(nil, bouncerConfig, s.port, bouncer.port, conns), 0o644)
	})
}
