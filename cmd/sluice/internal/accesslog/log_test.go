package accesslog

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func lineAt(d time.Duration, path string) string {
	return fmt.Sprintf("192.0.2.1 - - [%s] \"GET %s HTTP/1.1\" 200 5\n", noon.Add(d).Format(commonLayout), path)
}

func readers(texts ...string) (all []io.Reader) {
	for _, text := range texts {
		all = append(all, strings.NewReader(text))
	}
	return all
}

func merge(t *testing.T, sources []io.Reader) (entries []Entry, skips Skips) {
	t.Helper()
	var logs []*Log
	for _, r := range sources {
		l, err := NewLog("access.log", r, Config{Extras: extras, Now: noon}, &skips)
		if err != nil {
			t.Fatal(err)
		}
		logs = append(logs, l)
	}
	if _, err := Merge(logs, Reordering{Span: 5 * time.Minute}, func(e *Entry) { entries = append(entries, *e) }); err != nil {
		t.Fatal(err)
	}
	return entries, skips
}

func targets(entries []Entry) (s string) {
	for _, e := range entries {
		s += e.Target
	}
	return s
}

func inOrder(entries []Entry) bool {
	return slices.IsSortedFunc(entries, func(a, b Entry) int { return int(a.Time - b.Time) })
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	a, b := lineAt(0, "/a"), lineAt(time.Second, "/b")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + b)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(a+b, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(a+b, "\n", "\r"),
		"byte order marks": "\ufeff" + a + "\ufeff" + b,
		"UTF-16":           utf16,
		"blank lines":      "\n \t\n" + a + "\n  " + strings.TrimSpace(b),
		"a hole":           a + strings.Repeat("\x00", 3*maxLine) + b,
	} {
		if got, skips := merge(t, readers(text)); targets(got) != "/a/b" || skips != nil {
			t.Errorf("%s: got %s and %v", name, targets(got), skips)
		}
	}
}

func TestLongLines(t *testing.T) {
	long := lineAt(0, "/"+strings.Repeat("x", 5*maxLine))
	got, skips := merge(t, readers(lineAt(0, "/"+strings.Repeat("x", maxLine/2))+long+lineAt(0, "/b")+strings.TrimSpace(long)))
	if len(got) != 2 || got[1].Target != "/b" || fmt.Sprint(skips) != "[{longer than 1 MiB 2 [{access.log 2 } {access.log 4 }]}]" {
		t.Errorf("got %d requests and %v", len(got), skips)
	}
}

func TestSkipsAreCountedAndSampled(t *testing.T) {
	_, skips := merge(t, readers(strings.Repeat(strings.Repeat("x", 500)+"\n", 1000)))
	if skips.Lines() != 1000 || len(skips[0].Samples) != samplesPerFlaw || skips[0].Samples[2].Text != strings.Repeat("x", maxExcerpt)+"…" {
		t.Errorf("got %v", skips)
	}
}

func TestMergePutsLogsInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		var texts []string
		for range 1 + random.IntN(4) {
			var b strings.Builder
			now, gap := random.IntN(3600), 2+random.IntN(20)
			for range 1000 {
				now += random.IntN(gap)
				b.WriteString(lineAt(time.Duration(now-300*random.IntN(2))*time.Second, "/"))
			}
			texts = append(texts, b.String())
		}
		if got, skips := merge(t, readers(texts...)); len(got) != 1000*len(texts) || skips != nil || !inOrder(got) {
			t.Fatalf("%d logs gave %d requests, in order: %t, and %v", len(texts), len(got), inOrder(got), skips)
		}
	}
}

func TestOneInstantKeepsTheOrderOfWriting(t *testing.T) {
	older, newer := lineAt(0, "/a")+lineAt(time.Second, "/b")+lineAt(time.Second, "/c"), lineAt(time.Second, "/d")
	if got, _ := merge(t, readers(newer, older)); targets(got) != "/a/b/c/d" {
		t.Errorf("got %s", targets(got))
	}
}

func TestAFineDurationKeepsTheOrderOfOneMillisecond(t *testing.T) {
	const line = "time=2026-03-02T12:00:00.120Z remote_ip=192.0.2.1 status=200 uri=%s latency=%s\n"
	got, _ := merge(t, readers(fmt.Sprintf(line+line+line, "/b", "20µs", "/c", "90µs", "/a", "5ms")))
	if len(got) != 3 || got[0].Target != "/a" || got[1].Target != "/b" {
		t.Errorf("got %s", targets(got))
	}
}

func TestWrongDatesSpoilNothingElse(t *testing.T) {
	var b strings.Builder
	for i := range 2000 {
		b.WriteString(lineAt(time.Duration(i)*time.Second, "/"))
		switch i {
		case 500:
			b.WriteString(lineAt(1000*time.Hour, "/future"))
		case 1500:
			b.WriteString(lineAt(0, "/late"))
		}
	}
	got, skips := merge(t, readers(b.String()))
	if len(got) != 2001 || !inOrder(got) || fmt.Sprint(skips) != "[{too far out of order 1 [{access.log 1503 }]}]" {
		t.Errorf("got %d requests and %v", len(got), skips)
	}
}

func TestMergeHoldsOnlyItsSpan(t *testing.T) {
	var logs []*Log
	for day := range 3 {
		var b strings.Builder
		for i := range 5000 {
			b.WriteString(lineAt(time.Duration(day*86400+i)*time.Second, "/"))
		}
		l, _ := NewLog("", strings.NewReader(b.String()), Config{}, new(Skips))
		logs = append(logs, l)
	}
	var visited, most int64
	_, err := Merge(logs, Reordering{Span: 5 * time.Minute}, func(*Entry) {
		most = max(most, logs[0].Requests+logs[1].Requests+logs[2].Requests-visited)
		visited++
	})
	if err != nil || visited != 15000 || most > 300+8*blockSize {
		t.Errorf("visited %d and held up to %d: %v", visited, most, err)
	}
}

// FuzzLog checks that any bytes give requests in order, however they arrive.
func FuzzLog(f *testing.F) {
	f.Add(lineAt(time.Hour, "/a") + "junk\r\n\x00" + lineAt(0, "/b") + jsonLines[2].line)
	f.Fuzz(func(t *testing.T, text string) {
		text = "\n" + text // so that it is not taken for gzip, which may fail
		whole, skips := merge(t, readers(text))
		pieces, pieceSkips := merge(t, []io.Reader{iotest.OneByteReader(strings.NewReader(text))})
		if !inOrder(whole) || targets(whole) != targets(pieces) || skips.Lines() != pieceSkips.Lines() {
			t.Fatalf("got %s and %v; a byte at a time, %s and %v", targets(whole), skips, targets(pieces), pieceSkips)
		}
	})
}

func TestMemoryShortensTheSpan(t *testing.T) {
	const lines, maxBytes = 20_000, 64 << 10
	for _, perSecond := range []int{100, lines} {
		var b strings.Builder
		for i := range lines {
			b.WriteString(lineAt(time.Duration(i/perSecond)*time.Second, "/"+strings.Repeat("x", 100)))
		}
		var skips Skips
		l, _ := NewLog("", strings.NewReader(b.String()), Config{}, &skips)
		var got []Entry
		var most int64
		span, err := Merge([]*Log{l}, Reordering{Span: 5 * time.Minute, MaxBytes: maxBytes}, func(e *Entry) {
			most, got = max(most, l.Requests-int64(len(got))), append(got, *e)
		})
		if err != nil || len(got) != lines || !inOrder(got) || most > maxBytes/100 || span > 5*time.Second {
			t.Errorf("%d a second: visited %d and held up to %d, for %v: %v", perSecond, len(got), most, span, err)
		}
	}
}

func TestOnlyWhatIsNeededIsKept(t *testing.T) {
	for _, c := range []struct {
		omit Omit
		want string
	}{{Omit{}, "/a?b ann"}, {Omit{Query: true}, "/a ann"}, {Omit{true, true}, "/a "}} {
		p := newParser(Config{Omit: c.omit})
		if e, _ := entryOf(p, `192.0.2.1 - ann `+stamp+` "GET /a?b HTTP/1.1"`); e.Target+" "+e.User != c.want {
			t.Errorf("%+v: got %s", c.omit, describe(&e))
		}
	}
}

func TestLongWordsStayApart(t *testing.T) {
	seen := map[string]bool{}
	for i := range 6 {
		long := strings.Repeat("x", i%3) + strings.Repeat("%41", 50_000)
		got, _ := merge(t, readers(lineAt(0, fmt.Sprint("/a/", long, i, long, ".js/b?c=d"))))
		target := got[0].Target
		if _, err := url.PathUnescape(target); err != nil || len(target) > 400 || seen[target] ||
			!strings.HasPrefix(target, "/a/") || !strings.HasSuffix(target, ".js/b?c=d") {
			t.Errorf("got %.500s: %v", target, err)
		}
		seen[target] = true
	}
}

func TestOtherCompressionIsNamed(t *testing.T) {
	for start, want := range map[string]string{"BZh91AY&SY": "bzcat", "\xfd7zXZ\x00": "xzcat", "\x28\xb5\x2f\xfd\x04": "zstdcat"} {
		if _, err := NewLog("old.log", strings.NewReader(start), Config{}, new(Skips)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to name %s", err, want)
		}
	}
}
