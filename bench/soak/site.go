package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/sluice/sluice/bench/internal/process"
)

var (
	//go:embed nginx.conf
	nginxConfig string
	//go:embed wrk.lua
	wrkScript []byte
)

// A site is nginx, the replicas and Redis. nginx.conf reads its exported fields.
type site struct {
	Addr     string
	Replicas [2]string

	dir, redisAddr string
	redis          *process.Server
	servers        []*process.Server
}

// start starts the servers. Call stop even if it fails.
func (s *site) start(ctx context.Context) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "sluice-soak-"); err != nil {
		return err
	}
	if s.redisAddr, err = process.FreeAddr(); err != nil {
		return err
	}
	if s.redis, err = process.StartRedis(ctx, s.redisAddr); err != nil {
		return err
	}
	for i := range s.Replicas {
		if s.Replicas[i], err = process.FreeAddr(); err != nil {
			return err
		}
		if err := s.launch(ctx, s.Replicas[i], self, "-replica", s.Replicas[i], s.redisAddr); err != nil {
			return err
		}
	}

	if s.Addr, err = process.FreeAddr(); err != nil {
		return err
	}
	var config bytes.Buffer
	if err := errors.Join(
		template.Must(template.New("").Parse(nginxConfig)).Execute(&config, s),
		os.WriteFile(filepath.Join(s.dir, "nginx.conf"), config.Bytes(), 0o600),
		os.WriteFile(filepath.Join(s.dir, "wrk.lua"), wrkScript, 0o600),
	); err != nil {
		return err
	}
	return s.launch(ctx, s.Addr, "nginx", "-p", s.dir, "-c", "nginx.conf", "-e", "stderr")
}

func (s *site) launch(ctx context.Context, addr, program string, args ...string) error {
	server, err := process.Start(ctx, addr, program, args...)
	if err == nil {
		s.servers = append(s.servers, server)
	}
	return err
}

// restartRedis brings Redis back after an outage, with no data and no scripts.
func (s *site) restartRedis(ctx context.Context) (err error) {
	s.redis.Stop()
	if err := pause(ctx, outage); err != nil {
		return err
	}
	s.redis, err = process.StartRedis(ctx, s.redisAddr)
	return err
}

func (s *site) load(ctx context.Context, duration time.Duration) (t tally, _ error) {
	output, err := exec.CommandContext(ctx, "wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprintf("-d%.0fs", duration.Seconds()),
		"-s", filepath.Join(s.dir, "wrk.lua"), "http://"+s.Addr).CombinedOutput()
	if err == nil {
		_, line, _ := strings.Cut(string(output), "tally")
		_, err = fmt.Sscan(line, &t.allowed, &t.refused, &t.other, &t.lost)
	}
	if err != nil {
		return t, fmt.Errorf("wrk: %w\n%s", err, output)
	}
	return t, nil
}

// stop ends the servers, and returns the logs of the replicas and nginx.
func (s *site) stop() string {
	var logs strings.Builder
	for _, server := range s.servers {
		logs.WriteString(server.Stop())
	}
	if s.redis != nil {
		s.redis.Stop()
	}
	_ = os.RemoveAll(s.dir)
	return logs.String()
}
