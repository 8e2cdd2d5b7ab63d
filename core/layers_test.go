package core_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/sluice/sluice/"

// layers is the table of docs/architecture.md, from the bottom up. A package imports
// only from lower layers, and from those before it in its own if that is ordered.
var layers = []struct {
	ordered  bool
	packages string
}{
	{true, "internal/httpreq core/strategy luascripts core/store core/store/driver overridelog bounded adaptive tally diag quantity limits finish keypart body clientip access pattern nested internal/wrap internal/echobase"},
	{true, "memory core/store/memstore core/store/filestore remote core/store/remotestore core/store/redisstore core/store/pgstore"},
	{true, "backlog advance counters overrides adminlink"},
	{true, "charges respond work quota"},
	{true, "delay slots pace shed admit"},
	{true, "core core/metrics/figures"},
	{false, "core/store/storetest ginlimit echolimit echo5limit chilimit core/event core/outbound core/policy core/admin core/metrics grpclimit otelsluice"},
}

// placeOf returns a package's layer and its place there, or -1.
func placeOf(dir string) (layer, place int) {
	for layer, l := range layers {
		if place := slices.Index(strings.Fields(l.packages), strings.TrimPrefix(dir, "core/internal/")); place >= 0 {
			return layer, place
		}
	}
	return -1, -1
}

// sources parses the files of the library, without its tests, and calls check with each.
func sources(t *testing.T, check func(name string, file *ast.File)) {
	root, files := os.DirFS(".."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(name, "/")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", "bench", "cmd", "docs", "examples", "internal"}, top) || name == "core/event/internal" || name == "otelsluice/internal"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.SkipObjectResolution)
		if err == nil {
			files++
			check(name, file)
		}
		return err
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

func TestImportsPointDown(t *testing.T) {
	sources(t, func(name string, file *ast.File) {
		layer, place := placeOf(path.Dir(name))
		if layer < 0 {
			t.Errorf("%s is in no layer; add its package here and in docs/architecture.md", name)
			return
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			dir, ours := strings.CutPrefix(imported, module)
			theirLayer, theirPlace := placeOf(dir)
			if ours && (theirLayer < 0 || theirLayer > layer || theirLayer == layer && (!layers[layer].ordered || theirPlace > place)) {
				t.Errorf("%s imports %s, which is not beneath it", name, dir)
			}
		}
	})
}

func TestNothingBeneathTheCoreKnowsItsTypes(t *testing.T) {
	top, _ := placeOf("core")
	sources(t, func(name string, file *ast.File) {
		if layer, _ := placeOf(path.Dir(name)); layer >= top {
			return
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && slices.Contains([]string{"rule", "request", "limiter", "gate"}, strings.ToLower(spec.Name.Name)) {
				t.Errorf("%s has a type %s of its own; pass it only the values that it needs", name, spec.Name)
			}
		}
	})
}

func TestManualListsEveryPackage(t *testing.T) {
	manual, err := os.ReadFile("../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, layer := range layers {
		for dir := range strings.FieldsSeq(layer.packages) {
			if !strings.Contains(string(manual), path.Base(dir)+"`") {
				t.Errorf("docs/architecture.md does not name %s", dir)
			}
		}
	}
}
