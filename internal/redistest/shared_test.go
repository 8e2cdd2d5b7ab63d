package redistest

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

func TestSharedServerOutlivesItsFirstTest(t *testing.T) {
	t.Run("writer", func(t *testing.T) { Shared(t).Do("set", "greeting", "hello") })
	if got := Shared(t).Do("get", "greeting").Val(); got != "hello" {
		t.Errorf("got %q, want hello", got)
	}
}

func TestSupervisedServerEndsWithItsInput(t *testing.T) {
	addr, input := startSupervised(t)
	s := &Server{Addr: addr, t: t}
	setting, err := s.Do("config", "get", "dir").StringSlice()
	if err != nil {
		t.Fatal(err)
	}
	if err := input.Close(); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the directory is gone", func() bool {
		_, err := os.Stat(setting[1])
		return errors.Is(err, fs.ErrNotExist)
	})
	if s.answersWith("redis_version") {
		t.Error("the server still answers")
	}
}
