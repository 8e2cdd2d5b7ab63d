package respond

import (
	"strconv"
	"sync/atomic"
	"unsafe"
)

// digits is memory for the text of one number, inside a value that is allocated anyway.
type digits [16]byte

// format returns n in decimal. The text lies in d, so d must never be used again.
func (d *digits) format(n int64) string {
	text := strconv.AppendInt(d[:0], n, 10)
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// recentTimes holds the text of recent reset times, which many responses share. Its
// size is prime, so that times a round step apart do not take each other's places.
var recentTimes [509]atomic.Pointer[timeText]

type timeText struct {
	seconds int64
	text    string
}

// timeNumeral returns a time in seconds since the Unix epoch, in decimal.
func timeNumeral(seconds int64) string {
	place := &recentTimes[uint64(seconds)%uint64(len(recentTimes))]
	recent := place.Load()
	if recent == nil || recent.seconds != seconds {
		recent = &timeText{seconds, strconv.FormatInt(seconds, 10)}
		place.Store(recent)
	}
	return recent.text
}
