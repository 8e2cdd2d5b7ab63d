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
	"strings"
)

//go:embed *.lua
var files embed.FS

// Source returns the whole script. The comment at the top of driver.lua gives
// its arguments and its reply.
//
// Redis has no require, so every other file becomes a branch of one function,
// use(name), which runs a file when a call first needs it.
func Source() string {
	var b strings.Builder
	b.WriteString("local loaded = {}\nlocal use\nlocal function run(name)\n")
	names, _ := fs.Glob(files, "*.lua") // fails only on a malformed pattern
	for _, name := range names {
		if name != "driver.lua" {
			fmt.Fprintf(&b, "if name == %q then\n%s\nend\n", strings.TrimSuffix(name, ".lua"), read(name))
		}
	}
	b.WriteString("end\nfunction use(name)\n  loaded[name] = loaded[name] or run(name)\n  return loaded[name]\nend\n")
	b.WriteString(read("driver.lua"))
	return b.String()
}

func read(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err) // the file is embedded
	}
	return string(text)
}
