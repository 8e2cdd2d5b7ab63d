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

	// The files make one module. Each comes after the files that it uses.
	script = join("view", "lists", "actions", "form", "keys", "overrides", "changes", "shedding", "fleet", "state")

	// The page is a single response, so it need not know where it is mounted.
	page = strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(markup)

	// The page may run only its own script, and the script may not turn text into markup.
	contentPolicy = "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'"
)

func join(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		text, err := scripts.ReadFile("page/" + name + ".js")
		if err != nil {
			panic(err) // The files are embedded, so reading cannot fail.
		}
		all.Write(text)
	}
	return all.String()
}

// hashSource returns the source that allows an inline text in a Content-Security-Policy. A browser
// hashes the text with plain line feeds, whatever line endings the checkout has.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	_, _ = io.WriteString(w, page) // The write fails only if the client has gone.
}
