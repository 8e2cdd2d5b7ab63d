package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice/internal/replay"
	"github.com/sluice/sluice/cmd/sluice/internal/report"
	"github.com/sluice/sluice/core/policy"
)

const knownFormats = `It reads the logs of Gin, Chi, Echo, slog, Apache, nginx, Caddy, Traefik, Envoy,
HAProxy and AWS ALB, and W3C logs with their #Fields line, as they are or inside
those of Docker, CRI, Compose, syslog or journald. For other JSON or key=value
lines, name the fields with --field. Convert anything else to JSON lines with
the fields time, ip, method, path and status.`

func replayCommand() *cobra.Command {
	var flags replayFlags
	cmd := &cobra.Command{
		Use:   "replay [flags] POLICY LOG...",
		Short: "Show whom a policy would have refused in access logs",
		Long: `Replay runs access logs through a policy, on the logs' own clock. For each rule
it shows whom it would have refused and what other limits would have done, and
suggests one for ordinary clients.

` + knownFormats + `

Logs may be gzipped, overlap and come in any order. With a LOG of -, or with
none, it reads standard input.`,
		Example: `  sluice replay limits.yaml /var/log/nginx/access.log*
  sluice replay --html report.html limits.yaml web1.log web2.log.gz
  zstdcat access.log.zst | sluice replay --json limits.yaml -
  sluice replay --field time=start --field ip=client.address limits.yaml app.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) == 1 && isTerminal(cmd.InOrStdin()) {
				return errors.New("replay needs a policy file and a log")
			}
			options, err := flags.options()
			if err != nil {
				return err
			}
			if len(args) == 1 {
				args = append(args, stdinPath)
			}
			if err := checkPaths(args, flags.html); err != nil {
				return err
			}
			return failed(runReplay(cmd, args[0], args[1:], options))
		},
	}
	flags.define(cmd)
	return cmd
}

func runReplay(cmd *cobra.Command, policyPath string, logPaths []string, options *replayOptions) error {
	doc, err := policy.Read(policyPath)
	if err != nil {
		return err
	}
	defer limitHeap(options.replay.Memory)()
	result, err := replayLogs(cmd, doc, logPaths, options)
	if err != nil {
		return err
	}
	result.Policy = policyPath
	write := report.Text
	if options.json {
		write = report.JSON
	}
	// This comes first, so that a long replay is not lost if the page cannot be saved.
	if err := write(cmd.OutOrStdout(), result); err != nil || options.html == "" {
		return err
	}
	var page bytes.Buffer
	if err := report.HTML(&page, result); err != nil {
		return err
	}
	return os.WriteFile(options.html, page.Bytes(), 0o666)
}

// limitHeap has garbage collected before it takes the process past memory, or
// past a lower GOMEMLIMIT. Below that it is collected half as often as usual.
func limitHeap(memory int64) (restore func()) {
	const code, least = 12 << 20, 32 << 20
	limit, percent := debug.SetMemoryLimit(-1), debug.SetGCPercent(200)
	debug.SetMemoryLimit(min(limit, max(memory-memory/16-code, least)))
	return func() {
		debug.SetMemoryLimit(limit)
		debug.SetGCPercent(percent)
	}
}

func replayLogs(cmd *cobra.Command, doc *policy.Document, paths []string, options *replayOptions) (*replay.Result, error) {
	inputs, err := openInputs(paths, cmd.InOrStdin())
	defer inputs.close()
	if err != nil {
		return nil, err
	}
	defer inputs.showProgress(cmd.ErrOrStderr())()

	config := options.logs
	config.Now = time.Now()
	replay.Needs(doc, &config)
	var skips accesslog.Skips
	logs := make([]*accesslog.Log, len(inputs))
	for i, in := range inputs {
		if logs[i], err = accesslog.NewLog(in.name, in.reader, config, &skips); err != nil {
			return nil, err
		}
	}
	result, err := replay.Run(doc, logs, &skips, options.replay)
	if err != nil {
		return nil, err
	}
	if result.Requests == 0 {
		return nil, noRequests(result)
	}
	return result, nil
}

// noRequests says what is wrong with the first line and the others, and what can be done.
func noRequests(result *replay.Result) error {
	var why strings.Builder
	if len(result.Skips) > 0 {
		first := result.Skips[0]
		fmt.Fprintf(&why, ": line %d: %s\n", first.Samples[0].Line, first.Reason)
		_ = report.Skips(&why, result.Skips) // a Builder takes everything
		why.WriteString("\n" + strings.Replace(knownFormats, "It", "Replay", 1))
	}
	return fmt.Errorf("found no request in %s%s", strings.Join(result.Logs, ", "), &why)
}
