package filestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/filestore"
)

// Each call of serve is one run of a service. The third finds the quota used up.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for range 3 {
		if err := serve(filepath.Join(dir, "sluice.db")); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// allowed: true
	// allowed: true
	// allowed: false
}

func serve(path string) error {
	counters, err := filestore.Open(path, filestore.Config{})
	if err != nil {
		return err
	}
	defer counters.Close()
	limiter, err := core.New(core.Config{Store: counters})
	if err != nil {
		return err
	}

	gate, err := limiter.Gate(core.Rule{Name: "exports", Key: core.ByUser(), Limit: core.SlidingWindow(2, 24*time.Hour)})
	if err != nil {
		return err
	}
	pass, err := gate.Enter(context.Background(), &core.Request{User: "ada"})
	if err != nil {
		return err
	}
	defer pass.Done(200)
	fmt.Println("allowed:", pass.Allowed)
	return nil
}
