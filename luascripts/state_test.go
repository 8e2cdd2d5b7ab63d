package luascripts_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/luascripts"
)

// decodeValue is a main program. It returns what state.lua encodes after it
// has decoded a value, and the numbers that it has read, as doubles.
const decodeValue = `
local pack, read = struct.pack, struct.unpack
local s, l = {}, {}
state.decode(s, ARGV[1])
local numbers = pack('<dddddddd', s.used, s.at, s.till, s.heat, s.banned_till, s.forget, s.strikes, s.paused and 1 or 0)
for i = 1, #s.log / s.size do
  local ends, count = window.entry(s, i)
  numbers = numbers .. pack('<dd', ends, count)
end
local value = state.encode(s)
return { value, numbers }
`

// numbersOf is what decodeValue should return for s.
func numbersOf(s *strategy.State) string {
	numbers := []float64{s.Used, float64(s.At), float64(s.Until), s.Heat, float64(s.Ban.End), float64(s.Ban.Forget), float64(s.Ban.Strikes), 0}
	if s.Ban.Paused {
		numbers[7] = 1
	}
	for _, e := range s.Log {
		numbers = append(numbers, float64(e.End), float64(e.Count))
	}
	b, _ := binary.Append(nil, binary.LittleEndian, numbers) // it knows the type
	return string(b)
}

func fixtureValues(t *testing.T) (values []string) {
	text, err := os.ReadFile("../core/store/redisstore/testdata/format1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			value, err := hex.DecodeString(strings.Fields(line)[2])
			if err != nil {
				t.Fatal(err)
			}
			values = append(values, string(value))
		}
	}
	return values
}

func randomState(r *rand.Rand) *strategy.State {
	number := func() int64 { return r.Int64N(1 << r.IntN(54)) }
	s := &strategy.State{Used: r.Float64() * float64(number()), At: number(), Until: number()}
	if r.IntN(3) == 0 {
		s.Heat = r.Float64() * float64(number())
	}
	if r.IntN(3) == 0 {
		s.Ban = strategy.BanState{End: number(), Forget: number() + 1, Strikes: uint8(r.IntN(51)), Paused: r.IntN(2) == 0}
	}
	most := []int64{256, 257, 1 << 53}[r.IntN(3)]
	for range r.IntN(6) {
		s.Log = append(s.Log, strategy.Entry{End: number(), Count: most - 1 - r.Int64N(most)*r.Int64N(2)})
	}
	return s
}

func damage(r *rand.Rand, value string) string {
	b := []byte(value)
	switch r.IntN(6) {
	case 0:
		return value[:r.IntN(len(value))]
	case 1:
		return value + strings.Repeat("\xff", 1+r.IntN(28))
	case 2:
		b[2] = byte(r.IntN(6)) // the flags
	case 3:
		odd := []float64{math.NaN(), math.Inf(1), math.Inf(-1), -1, math.Copysign(0, -1), 1e18}
		if at := []int{3, 25}[r.IntN(2)]; at+8 <= len(b) { // the usage or the heat
			binary.LittleEndian.PutUint64(b[at:], math.Float64bits(odd[r.IntN(len(odd))]))
		}
	default:
		b[r.IntN(len(b))] = byte(r.Uint32())
	}
	return string(b)
}

func TestGoAndLuaEncodeStatesAlike(t *testing.T) {
	const kind = strategy.SlidingWindow
	client, script := redistest.Start(t).Client(t), redis.NewScript(luascripts.Assemble(decodeValue))
	// decode checks that both read the same from a value, and returns what each writes for that.
	decode := func(value string) (inGo, inLua string) {
		t.Helper()
		reply, err := script.Run(t.Context(), client, nil, value).StringSlice()
		if err != nil {
			t.Fatalf("%x: %v", value, err)
		}
		var s strategy.State
		if s.Decode(value, kind); numbersOf(&s) != reply[1] {
			t.Fatalf("from %x, Go reads %+v, which is\n%x, and Lua\n%x", value, s, numbersOf(&s), reply[1])
		}
		return string(s.Encode(nil, kind)), reply[0]
	}

	r, values := rand.New(rand.NewPCG(1, 1)), fixtureValues(t)
	for range 300 {
		s, back := randomState(r), new(strategy.State)
		values = append(values, string(s.Encode(nil, kind)))
		if back.Decode(values[len(values)-1], kind); fmt.Sprint(back) != fmt.Sprint(s) {
			t.Fatalf("Go writes %+v, and reads %+v", s, back)
		}
	}
	for _, value := range values {
		if inGo, inLua := decode(value); inGo != value || inLua != value {
			t.Errorf("%x becomes %x in Go and %x in Lua", value, inGo, inLua)
		}
	}
	for _, value := range slices.Repeat(values, 4) {
		decode(damage(r, value))
	}
	for _, value := range []string{"", "7", "a value that is long enough, but foreign"} {
		fresh := string(new(strategy.State).Encode(nil, kind))
		if inGo, inLua := decode(value); inGo != fresh || inLua != fresh {
			t.Errorf("%q becomes %x in Go and %x in Lua", value, inGo, inLua)
		}
	}
}
