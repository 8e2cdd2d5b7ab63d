package browsertest

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"
)

// build builds the named example, and returns the program's path.
func build(t *testing.T, name string) string {
	program := filepath.Join(t.TempDir(), name)
	// With this binary's own flag, the packages are already in the build cache.
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	command := exec.Command("go", "build", "-C", "../../examples/"+name, fmt.Sprint("-race=", race), "-buildvcs=false", "-o", program, ".")
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

// An example is a running program, which is killed when its test ends.
type example struct {
	*exec.Cmd
	url string
}

func run(t *testing.T, program string, flags ...string) example {
	command := exec.CommandContext(t.Context(), program, append(flags, "-addr", "127.0.0.1:0")...)
	out, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() }) // the context has killed it
	line, _ := bufio.NewReader(out).ReadString('\n')
	url := regexp.MustCompile(`http://[\d.]+:\d+`).FindString(line)
	if url == "" {
		t.Fatalf("%s gave no address: %q", program, line)
	}
	return example{command, url + "/"}
}
