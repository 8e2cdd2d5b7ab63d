package routers

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// nginxConfig has nginx's defaults for a proxy, so each request has a connection of its own to
// the backend. The exception is buffering, which would hold back the start of a stream.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	server {
		listen %s;
		location / {
			proxy_pass %s;
			proxy_buffering off;
		}
	}
}
`

// startNginx starts nginx in front of the backend's URL until t ends, and returns nginx's URL.
// Without nginx the test is skipped, or fails if SLUICE_REQUIRE_NGINX is set.
func startNginx(t *testing.T, backend string) string {
	t.Helper()
	binary, err := exec.LookPath("nginx")
	if err != nil {
		binary, err = exec.LookPath("/usr/sbin/nginx") // Debian leaves this off a user's PATH.
	}
	if err != nil && os.Getenv("SLUICE_REQUIRE_NGINX") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("needs nginx, which `make test` installs: %v", err)
	}

	for attempt := 1; ; attempt++ { // Another process may take the port first.
		addr := freeAddr(t)
		if output, ok := launchNginx(t, binary, fmt.Appendf(nil, nginxConfig, addr, backend)); ok {
			return "http://" + addr
		} else if attempt == 3 {
			t.Fatalf("nginx did not start:\n%s", output)
		}
	}
}

func freeAddr(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// launchNginx reports whether nginx is listening, and returns its output if it has exited instead.
func launchNginx(t *testing.T, binary string, config []byte) (output string, ok bool) {
	dir := t.TempDir()
	path := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary, "-p", dir, "-c", path)
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The end of t's context kills it.
	}()
	t.Cleanup(func() { <-exited })
	for {
		select {
		case <-exited:
			return stderr.String(), false
		case <-time.After(5 * time.Millisecond):
			// nginx writes this file once it has bound its port.
			if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
				return "", true
			}
		}
	}
}
