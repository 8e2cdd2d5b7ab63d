package admin

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed page/page.html
	markup string
	//go:embed page/page.css
	style string
	//go:embed page/*.js
	scripts embed.FS

	// The files are one module, in the order in which they use each other.
	script = join("view", "lists", "actions", "form", "keys", "overrides", "changes", "state")

	// The page is one response, so it needs to know nothing of where it is mounted.
	page = strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(markup)

	// The page may run only its own script, and that may not turn text into markup.
	contentPolicy = "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'"
)

func join(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		text, err := scripts.ReadFile("page/" + name + ".js")
		if err != nil {
			panic(err) // the files are embedded
		}
		all.Write(text)
	}
	return all.String()
}

// hashSource names an inline text in a Content-Security-Policy. A browser hashes
// it with plain line feeds, whatever a checkout has made of them.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	_, _ = io.WriteString(w, page) // it fails only if the client has gone
}
