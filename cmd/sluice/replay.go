package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice/internal/replay"
	"github.com/sluice/sluice/cmd/sluice/internal/report"
	"github.com/sluice/sluice/core/policy"
)

func replayCommand() *cobra.Command {
	var flags replayFlags
	cmd := &cobra.Command{
		Use:   "replay [flags] POLICY LOG...",
		Short: "Show whom a policy would have refused in access logs",
		Long: `Replay runs access logs through a policy, on the logs' own clock. For each rule
it shows whom it would have refused, and which limit would have left 99% and
99.9% of clients untouched.

It reads the common and combined formats of Apache and nginx, and the JSON lines
of nginx and Caddy. Logs may be gzipped, overlap and come in any order. With a
LOG of -, or with none, it reads standard input.`,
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

func replayLogs(cmd *cobra.Command, doc *policy.Document, paths []string, options *replayOptions) (*replay.Result, error) {
	inputs, err := openInputs(paths, cmd.InOrStdin())
	defer inputs.close()
	if err != nil {
		return nil, err
	}
	defer inputs.showProgress(cmd.ErrOrStderr())()

	config := options.logs
	config.Extras = replay.Extras(doc)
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
		var why strings.Builder
		_ = report.Skips(&why, skips) // a Builder takes everything
		return nil, fmt.Errorf("found no request in %s\n%s", strings.Join(result.Logs, ", "), &why)
	}
	return result, nil
}
