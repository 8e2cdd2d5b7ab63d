package finish

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

type taskFunc func(Outcome)

func (f taskFunc) Finish(o Outcome) { f(o) }

func TestEachTaskIsFinishedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		work func(*List)
		want string // each task's end and status
	}{
		"answered":            {func(l *List) { l.Answer(200); l.End(Answered) }, "end{0 200} status{0 200} "},
		"status comes later":  {func(l *List) { l.End(Answered); time.Sleep(time.Hour); l.Answer(404) }, "end{0 0} status{0 404} "},
		"panicked":            {func(l *List) { l.End(Panicked) }, "end{1 0} status{1 0} "},
		"left":                {func(l *List) { l.Answer(200); l.End(Left) }, "end{2 0} status{2 0} "},
		"left with no status": {func(l *List) { l.Answer(502); l.Leave(0) }, "end{2 0} status{2 0} "},
		"left with a status":  {func(l *List) { l.Answer(0); l.Leave(200) }, "end{0 200} status{0 200} "},
		"timed out":           {func(l *List) { time.Sleep(time.Second); l.Answer(200); l.End(Panicked) }, "end{3 0} status{3 0} "},
	} {
		synctest.Test(t, func(t *testing.T) {
			var list List
			var got string
			list.Start(time.Now().Add(2 * time.Second))
			list.AtStatus(taskFunc(func(o Outcome) { got += fmt.Sprintf("status%v ", o) }))
			list.AtEnd(taskFunc(func(o Outcome) { got += fmt.Sprintf("end%v ", o) }))
			time.Sleep(time.Second)
			c.work(&list)
			list.Answer(500)
			list.End(Left)
			if got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
		})
	}
}
