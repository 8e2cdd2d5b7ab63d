package main

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// cpuStride decisions share a reading of the thread's clock, which costs a system call.
const cpuStride = 16

// A pause is the longest that a limiter has taken, by two clocks.
type pause struct{ wall, cpu time.Duration }

// fill makes one request for each client in a range, and records any longer pause.
func (p *pause) fill(c *contestant, e *entry, from, to int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var last unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &last); err != nil {
		return err
	}
	for i := from; i < to; i++ {
		client, start := c.client(i), time.Now()
		if err := e.expect(client, true); err != nil {
			return err
		}
		p.wall = max(p.wall, time.Since(start))
		if (to-1-i)%cpuStride == 0 {
			var now unix.Timespec
			if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
				return err
			}
			p.cpu, last = max(p.cpu, time.Duration(now.Nano()-last.Nano())), now
		}
	}
	return nil
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
