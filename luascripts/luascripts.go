// Package luascripts holds the script that decides inside Redis: one file for
// each strategy, the twin of the Go file of that name in package strategy, and
// a driver that joins them.
//
// Only a Redis store needs this package, and its API may still change.
package luascripts

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

//go:embed *.lua
var files embed.FS

// always lists the files that every call runs, in order. They share their locals.
var always = []string{"state.lua", "apply.lua", "driver.lua"}

// Source returns the whole script. The comment at the top of driver.lua gives
// its arguments and its reply.
//
// Redis runs a script from its start for every call, and has no require. Each function,
// each local that one captures and each table is then allocated anew, which is most of a
// small call's cost. So each file that a call may not need becomes a branch of one
// function, use(name), which runs the file on its first use. Such a file defines what
// only the verbs beyond Spend and Check need if the call has one, which amends says.
func Source() string {
	var b strings.Builder
	b.WriteString("local loaded, amends = {}\nlocal function run(name, use, amends)\n")
	names, _ := fs.Glob(files, "*.lua") // fails only on a malformed pattern
	for _, name := range names {
		if !slices.Contains(always, name) {
			fmt.Fprintf(&b, "if name == %q then\n%s\nend\n", strings.TrimSuffix(name, ".lua"), read(name))
		}
	}
	b.WriteString("end\nlocal function use(name)\n  loaded[name] = loaded[name] or run(name, use, amends)\n  return loaded[name]\nend\n")
	for _, name := range always {
		b.WriteString(read(name))
	}
	return b.String()
}

func read(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err) // the file is embedded
	}
	return string(text)
}
