// Sluice checks a policy file, and tries it on access logs before it meets real traffic.
//
// Usage:
//
//	sluice check POLICY
//	sluice replay [--json] [--html FILE] POLICY LOG...
//
// It exits with 0 if it did its work, 1 if a file is wrong or cannot be read,
// and 2 if the command line is wrong. See docs/replay.md, or sluice --help.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	_ "time/tzdata" // a policy's zones must load wherever its logs are read

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/report"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

// A failure is an error in a command's work. Any other is one in the command line.
type failure struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// run runs the command, and returns its exit code.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Check a policy file, and try it on access logs",
		Example: `  sluice check limits.yaml
  sluice replay limits.yaml /var/log/nginx/access.log*`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.AddCommand(checkCommand(), replayCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(stderr, report.Printable(strings.TrimRight(strings.ReplaceAll(line, "\t", "  "), "\n")))
	}
	if _, ok := errors.AsType[failure](err); ok {
		return exitFailure
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}
