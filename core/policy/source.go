package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

const (
	maxFileSize = 8 << 20
	maxEntries  = 1_000_000
	maxAliased  = 1 << 20 // Aliases may add this many bytes.
	maxDepth    = 32
)

// readFile returns the contents of the file at path.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err == nil && len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is over 8 MiB; shorten its lists, with CIDRs in place of addresses", path)
	}
	return data, err
}

// root returns the top node of the one document in data, or nil after an error.
func (r *reader) root(data []byte) *yaml.Node {
	if line := lineOfExcess(data); line > 0 {
		r.errorAt(line, "the file has over a million entries; shorten its lists, with CIDRs in place of addresses")
		return nil
	}
	var documents []yaml.Node
	limits := yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth)))
	if err := yaml.Load(asYAML11(data), &documents, yaml.WithAllDocuments(), limits); err != nil {
		r.syntaxError(err, data)
		return nil
	}
	var root *yaml.Node
	for _, document := range documents {
		switch {
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			r.errorf(document.Content[0], `a second document starts here; remove the "---" or "..." above it`)
			return nil
		default:
			root = document.Content[0]
		}
	}
	if root == nil {
		r.errorAt(1, `the file is empty; for a policy without rules, write "rules: []"`)
		return nil
	}
	if alias := (&expansion{sizes: map[*yaml.Node]int{}}).excess(root); alias != nil {
		r.errorf(alias, "aliases expand to over 1 MiB here, or without end; write the values out")
		return nil
	}
	return root
}

// versionDirective matches "%YAML 1.2". It allows for the zero bytes of UTF-16, and
// for a byte order mark, which in UTF-16 is two bytes that are not text.
var versionDirective = regexp.MustCompile(`(?m)^[\x00\x{FEFF}\x{FFFD}]*%\x00?Y\x00?A\x00?M\x00?L[\x00 \t]+1\x00?\.\x00?2`)

// asYAML11 returns data with a directive for YAML 1.2 changed to 1.1, the only version that the
// library takes. The versions differ in the types of values, and values are read here as text.
func asYAML11(data []byte) []byte {
	if !bytes.Contains(data, []byte("%")) {
		return data
	}
	return versionDirective.ReplaceAllFunc(data, func(directive []byte) []byte {
		return bytes.Replace(directive, []byte("2"), []byte("1"), 1)
	})
}

// lineOfExcess returns the line on which data passes maxEntries, or 0. The YAML library has no such
// cap, and takes some 200 bytes of memory for an entry written in two bytes. The count is of the
// punctuation that every entry has, even inside texts and comments.
func lineOfExcess(data []byte) int {
	entries := 0
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			entries++
		case '-', ':', '?':
			// Past ASCII, YAML has further line breaks.
			if i+1 < len(data) && (data[i+1] <= ' ' || data[i+1] > '~') {
				entries++
			}
		}
		if entries > maxEntries {
			return 1 + bytes.Count(data[:i], []byte("\n"))
		}
	}
	return 0
}

func (r *reader) syntaxError(err error, data []byte) {
	line := 1
	text := err.Error()
	fix := "check the indentation, and quote text that has { } [ ] , : # or *"
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		line = max(load.Mark.Line, 1)
		text = load.Message
		switch {
		case load.Stage == yaml.ReaderStage: // The reader knows the byte, but not the line.
			line = 1 + bytes.Count(data[:min(load.Mark.Index, len(data))], []byte("\n"))
			fix = "save the file as UTF-8 text"
		case strings.Contains(text, "max depth"):
			fix = fmt.Sprintf("nest no more than %d deep", maxDepth)
		default:
			fix = cmp.Or(pasteFix(data, line), fix)
			if start := load.ContextMark.Line; start > 0 && start != line {
				text += fmt.Sprintf(", %s that starts on line %d", load.ContextMsg, start)
			}
		}
	}
	r.errorAt(line, "this is not valid YAML: %s; %s", printable(clip(text)), fix)
}

// pasteFix returns the fix for characters that editors and web pages leave behind, or "" if there are
// none. It looks at the line and the line before, since the parser may stop late.
func pasteFix(data []byte, line int) string {
	number := 0
	for text := range bytes.Lines(data) {
		number++
		switch {
		case number < line-1:
		case number > line:
			return ""
		case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
			return fmt.Sprintf("line %d is indented with a tab, so indent it with spaces", number)
		case bytes.ContainsRune(text, '\u00a0'):
			return fmt.Sprintf("line %d has a no-break space, so type a plain one in its place", number)
		case bytes.HasPrefix(text, []byte("```")):
			return "remove the lines with Markdown's ```"
		}
	}
	return ""
}

// An expansion measures what a document's aliases add to the document, without following them. The
// YAML library caps aliases only when it decodes into Go values.
type expansion struct {
	sizes        map[*yaml.Node]int // sizes has the anchors that are complete.
	total, added int
}

// excess returns the alias that takes the expansion past its cap or that is
// inside its own anchor, or nil.
func (e *expansion) excess(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		size, complete := e.sizes[n.Alias]
		e.total += size
		e.added += size
		if !complete || e.added > maxAliased {
			return n
		}
		return nil
	}
	before := e.total
	e.total += 1 + len(n.Value)
	for _, child := range n.Content {
		if alias := e.excess(child); alias != nil {
			return alias
		}
	}
	if n.Anchor != "" {
		e.sizes[n] = e.total - before
	}
	return nil
}

// countNodes returns how many names, values, lists and maps are written in n.
func countNodes(n *yaml.Node) int {
	count := 1
	for _, child := range n.Content {
		count += countNodes(child)
	}
	return count
}
