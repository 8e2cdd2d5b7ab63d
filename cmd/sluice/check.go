package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/report"
	"github.com/sluice/sluice/core/policy"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check POLICY",
		Short: "Validate a policy file, and print each rule in plain words",
		Long: `Check validates a policy file, and prints each rule in plain words.

It lists every mistake with its line, and then exits with 1. It cannot tell
whether the service has the functions that the file names.`,
		Example: "  sluice check limits.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("check needs one policy file")
			}
			return failed(check(cmd.OutOrStdout(), args[0]))
		},
	}
}

func check(w io.Writer, path string) error {
	doc, err := policy.Read(path)
	if err != nil {
		return err
	}
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(report.Printable(fmt.Sprintf(format, args...)) + "\n") }
	line("%s is valid, with %s.", path, english.Plural(len(doc.Rules), "rule", ""))
	for _, list := range []struct {
		name    string
		entries []string
	}{{"trusted proxies", doc.Limiter.TrustedProxies}, {"allowed", doc.Policy.Allow}, {"denied", doc.Policy.Deny}} {
		if len(list.entries) > 0 {
			line("  %s: %s", list.name, abridged(list.entries))
		}
	}
	if hops := doc.Limiter.ProxyHops; hops > 0 {
		line("  proxy hops: %d", hops)
	}
	for _, rule := range doc.Rules {
		line("")
		line("%s (line %d)", rule.Name, rule.Line)
		for _, clause := range rule.Clauses {
			line("  %s", clause)
		}
	}
	_, err = io.WriteString(w, b.String())
	return err
}

func abridged(entries []string) string {
	const most = 10
	if len(entries) <= most {
		return strings.Join(entries, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(entries[:most], ", "), len(entries)-most)
}
