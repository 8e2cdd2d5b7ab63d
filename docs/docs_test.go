// Package docs checks the manual against the code.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("..")

// files returns the text of the repository's files with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	texts := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		texts[name] = string(text)
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d %s files: %v", len(texts), extension, err)
	}
	return texts
}

// unindented returns the lines of code, each between newlines.
func unindented(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		b.WriteString("\n" + strings.Join(strings.Fields(line), " "))
	}
	return b.String() + "\n"
}

func TestGoSnippetsAreCompiledCode(t *testing.T) {
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(unindented(text))
	}
	snippets := regexp.MustCompile("(?s)```go\n(.*?) *```")
	for name, page := range files(t, ".md") {
		for _, snippet := range snippets.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(code.String(), unindented(snippet[1])) {
				t.Errorf("%s: no Go file has these lines:\n%s", name, snippet[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	links, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`[^\w\n# -]`)
	for name, page := range pages {
		for _, link := range links.FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, ""), -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			headings := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(pages[target]), ""), " ", "-")
			if _, err := fs.Stat(repository, target); err != nil || link[2] != "" && !strings.Contains(headings, "#-"+link[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", name, link[0])
			}
		}
	}
}

// firstColumn returns the sorted, distinct words in code in the first column of the table that starts with header.
func firstColumn(page, header string) []string {
	_, table, _ := strings.Cut(page, "\n"+header)
	table, _, _ = strings.Cut(table, "\n\n")
	var words []string
	for _, cell := range regexp.MustCompile(`\n\|[^|]*`).FindAllString(table, -1) {
		words = append(words, submatches("`([a-z_]+)`", cell)...)
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// submatches returns what the pattern's one group matches in text.
func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTablesNameEveryReasonAndNoOther(t *testing.T) {
	var reasons []string
	for name, text := range files(t, ".go") {
		if path.Dir(name) == "core" && !strings.HasSuffix(name, "_test.go") {
			reasons = append(reasons, submatches(`\bReason\w+\s+Reason = "(\w+)"`, text)...)
		}
	}
	if len(reasons) == 0 {
		t.Fatal("found no Reason in core")
	}
	slices.Sort(reasons)
	pages := files(t, ".md")
	for name, header := range map[string]string{"docs/http.md": "| `reason` |", "docs/grpc.md": "| [Reason]"} {
		if got := firstColumn(pages[name], header); !slices.Equal(got, reasons) {
			t.Errorf("%s has the reasons\n%v, and core has\n%v", name, got, reasons)
		}
	}
}

func TestNoPageHasAConflictMarker(t *testing.T) {
	for name, page := range files(t, ".md") {
		if marker := regexp.MustCompile(`(?m)^(<{7}|>{7}) `).FindString(page); marker != "" {
			t.Errorf("%s has the line %q", name, marker)
		}
	}
}
