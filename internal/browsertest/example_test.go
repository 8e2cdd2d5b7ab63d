package browsertest

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"sync"
	"testing"
)

// programDir holds the examples' programs while the tests run.
var programDir string

// programs builds each example once, and returns its path.
var programs = map[string]func() (string, error){
	"chat": sync.OnceValues(func() (string, error) { return build("chat") }),
	"saas": sync.OnceValues(func() (string, error) { return build("saas") }),
}

func build(name string) (string, error) {
	program := filepath.Join(programDir, name)
	args := []string{"build", "-C", "../../examples/" + name, "-buildvcs=false", "-o", program}
	// With this binary's own flags, the packages are already in the build cache.
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" || setting.Key == "-trimpath" {
			args = append(args, setting.Key+"="+setting.Value)
		}
	}
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w: %s", name, err, out)
	}
	return program, nil
}

// An example is a running program, which is killed when its test ends.
type example struct {
	*exec.Cmd
	url string
}

func run(t *testing.T, name string, flags ...string) example {
	program, err := programs[name]()
	if err != nil {
		t.Fatal(err)
	}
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
