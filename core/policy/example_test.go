package policy_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
)

// The file allows each user 3 an hour, and says "cost: recipients".
func ExampleOpen() {
	file, err := policy.Open("testdata/limits.yaml", policy.Config{
		Costs: map[string]func(*core.Request) int64{
			"recipients": func(*core.Request) int64 { return 2 },
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go file.Watch(ctx)

	for range 2 {
		err := file.Gate().Do(ctx, &core.Request{User: "ada"}, func(context.Context) error { return nil })
		fmt.Println("sent:", err == nil)
	}
	// Output:
	// sent: true
	// sent: false
}

func ExampleOpen_mistakes() {
	_, err := policy.Open("testdata/mistakes.yaml", policy.Config{})
	fmt.Println(err)
	// Output:
	// testdata/mistakes.yaml:4: rule "login": burst needs strategy token-bucket, but this rule is sliding-window
	// testdata/mistakes.yaml:5: rule "login": unknown field "rotues"; did you mean "routes"?
}

func ExampleFile_Reload() {
	dir, err := os.MkdirTemp("", "policy")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "limits.yaml")
	setLimit := func(limit string) {
		if err := os.WriteFile(path, []byte("rules: [{name: api, limit: "+limit+"}]"), 0o600); err != nil {
			panic(err)
		}
	}

	setLimit("100/1m")
	file, err := policy.Open(path, policy.Config{})
	if err != nil {
		panic(err)
	}
	for _, limit := range []string{"200/1m", "plenty"} {
		setLimit(limit)
		err := file.Reload()
		fmt.Println(err == nil, file.Gate().Rules()[0].Limit)
	}
	fmt.Println(file.Reloads())
	// Output:
	// true 200 per 1m (sliding-window)
	// false 200 per 1m (sliding-window)
	// 1 1
}

func ExampleRead() {
	doc, err := policy.Read("testdata/limits.yaml")
	if err != nil {
		log.Fatal(err)
	}
	for _, rule := range doc.Rules {
		fmt.Printf("%s: %s\n", rule.Name, rule.Text())
	}
	// Output:
	// mail: 3 per 1h (sliding-window) for each user; on every request; the function recipients gives the cost
}
