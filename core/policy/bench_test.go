package policy_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
)

// Each reload finds every limit changed.
func BenchmarkReload(b *testing.B) {
	for _, rules := range []int{10, 10_000} {
		b.Run(fmt.Sprint(rules), func(b *testing.B) {
			var texts [2]strings.Builder
			for version := range texts {
				texts[version].WriteString("rules:\n")
				for i := range rules {
					fmt.Fprintf(&texts[version], "- {name: r%d, limit: %d/1m, routes: [\"GET /a%[1]d/{id}\"]}\n", i, 100+version)
				}
			}
			path, version := filepath.Join(b.TempDir(), "limits.yaml"), 0
			save := func() {
				version++
				if err := os.WriteFile(path, []byte(texts[version%2].String()), 0o600); err != nil {
					b.Fatal(err)
				}
			}
			save()
			file, err := policy.Open(path, policy.Config{Limiter: core.Config{Logger: slog.New(slog.DiscardHandler)}})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if save(); file.Reload() != nil {
					b.Fatal(file.Reload())
				}
			}
		})
	}
}
