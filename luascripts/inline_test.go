package luascripts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/redistest"
)

func link(text string) string {
	p := newProgram()
	return p.link(p.declare(text))
}

func TestInlinedFunctionsMeanTheSame(t *testing.T) {
	script := link(`
local TEN, TEXT = 10, 'a, s.b'

function some.double(a)
  a = a * 2 -- the caller's variable stays as it was
  return a
end

function some.order(a, b)
  if a > b then
    return some.pair(b, a)
  end
  return a, b
end

function some.pair(b, a)
  local first = b
  return first, a
end

function some.bump(s, before, f)
  s.n = f(s.n)
  return before
end

function one.turn(s)
  return s.n
end

other.turn = one.turn

function one.rare()
  return 1
end

local s, l = {}, {}
local a, first = 3, 2
local b = some.double(a)
local low, high = some.order(b, first)
s.n, l.kind = TEN, 'other'
a, first = first, a
local before = some.bump(s, s.n, some.double)
local after = how.turn(s)
local none = how.rare()
return { a, first, b, low, high, before, after, none or 0, #TEXT }
`)
	got, err := redistest.Start(t).Client(t).Eval(t.Context(), script, nil).Int64Slice()
	if want := []int64{2, 3, 6, 2, 6, 10, 20, 0, 6}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v, from:\n%s", got, err, want, script)
	}
}

func TestWhatCannotBeInlinedIsRejected(t *testing.T) {
	const f = "function some.f(a)\n  return a\nend\n"
	for text, want := range map[string]string{
		f + f:                                 "declared twice",
		f + "local a = 1 + some.f(1)":         "line to itself",
		f + "local a = some.f(1) + math.f(1)": "line to itself",
		f + "local a = some.f(a)":             "hides an argument",
		"function some.g()\n  while true do\n    return 1\n  end\nend\n": "outside any loop",
		"function some.g()\n  if true then return 1 end\nend\n":          "start its line",
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("%s\ngot the panic %s", text, got)
				}
			}()
			link(text)
		})
	}
}
