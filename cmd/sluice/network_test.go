package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckAndReplayCountByNetwork(t *testing.T) {
	policy := write(t, "limits.yaml", "rules:\n  - name: crawlers\n    key: {network: [24, 48]}\n    limit: 10/1h\n")
	wantAll(t, succeed(t, "", "check", policy), "network (IPv4 /24, IPv6 /48)")

	var log strings.Builder
	for i := range 47 {
		fmt.Fprintf(&log, "198.51.100.%d - - [02/Mar/2026:09:00:%02d +0000] \"GET / HTTP/1.1\" 200 5\n", i+1, i)
	}
	wantAll(t, succeed(t, "", "replay", policy, write(t, "access.log", log.String())), "ip=198.51.100.0/24", " 37 ")
}
