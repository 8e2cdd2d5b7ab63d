package pgtest

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestServerAnswersUntilStopped(t *testing.T) {
	s, err := Start(t.Context())
	if errors.Is(err, ErrNotInstalled) && os.Getenv("SLUICE_REQUIRE_POSTGRES") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Stop() }()
	query := func() ([]byte, error) {
		return exec.Command(filepath.Join(s.bin, "psql"), "-XAtc", "SELECT 6 * 7", s.URL).CombinedOutput()
	}
	if output, err := query(); err != nil || string(output) != "42\n" {
		t.Errorf("the query gave %q and %v, want 42", output, err)
	}
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := query(); err == nil {
		t.Error("the server answers after Stop")
	}
	if _, err := os.Stat(s.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data is still there after Stop: %v", err)
	}
}
