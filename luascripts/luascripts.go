// Package luascripts holds the script that decides inside Redis: one file for
// each strategy, the twin of the Go file of that name in package strategy, and
// a driver that joins them.
//
// Redis runs a script from its start for every call. Each function and each table is
// then allocated anew, which would be most of a small call's cost. So [Source] inlines
// every function, and the files keep to the part of Lua in which that is simple:
//
//   - Outside driver.lua, a file has only constants, as local NAME = literal; functions, as
//     function group.name(...); and other names for functions, as group.name = other.name.
//     All files see them. A function also sees the driver's call, pack and read.
//   - A call of such a function has a line to itself, in one of the forms f(...),
//     a, b = f(...), local a, b = f(...) and return f(...).
//   - A return has a line to itself too, and in a function it is not inside a loop.
//   - how.name(s, l, ...) calls the function of that name in the group of the limit's
//     strategy. If the strategy has none, the call does nothing and assigns nothing.
//   - There is one state, s, and one limit, l. Their fields become local variables.
//
// Only a Redis store needs this package, and its API may still change.
package luascripts

import (
	"embed"
	"io/fs"
	"sync"
)

//go:embed *.lua
var files embed.FS

// Source returns the whole script. The comment at the top of driver.lua gives
// its arguments and its reply.
func Source() string { return source() }

var source = sync.OnceValue(func() string { return assemble(read("driver.lua")) })

// assemble returns main with the functions of the other files inlined.
func assemble(main string) string {
	p := newProgram()
	names, _ := fs.Glob(files, "*.lua") // fails only on a malformed pattern
	for _, name := range names {
		if name != "driver.lua" {
			p.declare(read(name))
		}
	}
	return p.link(p.declare(main))
}

func read(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err) // the file is embedded
	}
	return string(text)
}
