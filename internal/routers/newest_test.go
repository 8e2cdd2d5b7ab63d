//go:build newest

package routers

import (
	"net/http"

	"github.com/bytedance/sonic"
)

// Gin uses sonic under its build tag of that name. The version that the oldest Gin
// requires does not compile with this Go, so only make test-newest has it.
func init() {
	readers = append(readers, plainReader("json", func(r *http.Request) string {
		return bound[untagged](sonic.ConfigStd.NewDecoder(r.Body).Decode)
	}))
}
