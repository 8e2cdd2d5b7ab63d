package accesslog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine    = 1 << 20
	bufferSize = 32 << 10
	// blockSize is how many requests are read from a log at a time.
	blockSize = 63
)

// A Log is one access log that is being read.
type Log struct {
	Name string
	// Requests counts those that have been read, late ones too.
	Requests int64

	lines    *bufio.Scanner
	line     int
	tooLong  bool // the line that is being scanned has lost its start
	searched int  // how much of it is known to have no end
	parser   *parser
	skips    *Skips

	origins origins
	// hasStatus says that a request has had one, so lines that only remark on a request are not requests.
	hasStatus bool

	block []waiting // read, and not yet merged
	data  []byte    // the block's requests, packed
	// reached is the latest time that half of a block has reached. Unlike the
	// latest time of all, it is not thrown by a line with a wrong date.
	reached int64
}

// A waiting request is packed at data[start:end].
type waiting struct {
	time             int64
	line, start, end int
	remark           bool
	count            *int64 // of its origin
}

// unpackers says how to read each kind of compressed file but gzip, by its first three bytes.
var unpackers = map[string]string{
	"BZh":          "bzip2; pipe it through bzcat",
	"\xfd7z":       "xz; pipe it through xzcat",
	"\x28\xb5\x2f": "zstd; pipe it through zstdcat",
	"PK\x03":       "zip; pipe it through funzip",
}

// NewLog starts to read a log, which may be gzipped, and reports to skips each
// line that holds no request.
func NewLog(name string, r io.Reader, config Config, skips *Skips) (*Log, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	r = buffered
	magic, err := buffered.Peek(3)
	switch advice := unpackers[string(magic)]; {
	case hasPrefix(magic, "\x1f\x8b"):
		r, err = gzip.NewReader(buffered)
	case advice != "":
		err = fmt.Errorf("it is compressed with %s", advice)
	case errors.Is(err, io.EOF):
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	l := &Log{Name: name, parser: newParser(config), skips: skips, origins: origins{counts: map[origin]*int64{}}}
	l.lines = bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	l.lines.Buffer(make([]byte, bufferSize), 2*maxLine)
	l.lines.Split(l.split)
	return l, l.readBlock()
}

// Empty reports whether the log holds no request.
func (l *Log) Empty() bool { return l.Requests == 0 }

// Records reports whether the lines read so far have a place for one of
// [Config.Extras], even an empty one. Every line with named fields has one for those of [Config.Fields].
func (l *Log) Records(extra string) bool {
	i := slices.Index(l.parser.config.Extras, extra)
	return i >= 0 && l.parser.recorded[i]
}

// UnseenFields returns those of [Config.Fields] that were looked for, and that no line has had.
func (l *Log) UnseenFields() []string { return slices.Sorted(maps.Values(l.parser.fields.unseen)) }

// split is bufio.ScanLines, but drops what a line has over maxLine instead of
// failing, and takes a lone carriage return for a line's end too.
func (l *Log) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	if len(data) > 0 && data[0] == 0 { // a log that is truncated while open starts with a hole
		rest := bytes.TrimLeft(data, "\x00")
		advance, line, err := l.split(rest, atEOF)
		return len(data) - len(rest) + advance, line, err
	}
	// A long line comes in many reads, and only the last is worth a search.
	if fresh := data[max(l.searched-1, 0):]; l.searched > 0 && !atEOF && len(data) <= maxLine && !hasLineEnd(fresh) {
		l.searched = len(data)
		return 0, nil, nil
	}
	l.searched = 0
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	advance = end + 1
	if i := bytes.IndexByte(data[:end], '\r'); i >= 0 && len(bytes.TrimLeft(data[i:end], "\r")) > 0 {
		end, advance = i, i+1
	}
	switch {
	case end < len(data):
		return advance, data[:end], nil
	case atEOF && (len(data) > 0 || l.tooLong):
		return len(data), data, nil
	case len(data) > maxLine:
		l.tooLong = true
		return len(data), nil, nil
	}
	l.searched = len(data)
	return 0, nil, nil
}

func hasLineEnd(b []byte) bool { return bytes.IndexByte(b, '\n') >= 0 || bytes.IndexByte(b, '\r') >= 0 }

// readBlock reads the next requests. The block is empty at the log's end.
func (l *Log) readBlock() error {
	l.block, l.data = l.block[:0], l.data[:0]
	for l.lines != nil && len(l.block) < blockSize && len(l.data) < maxLine {
		if l.lines.Scan() {
			l.line++
			l.readLine(l.lines.Bytes())
			continue
		}
		if err := l.lines.Err(); err != nil {
			return fmt.Errorf("reading %s, after line %d: %w", l.Name, l.line, err)
		}
		if l.parser.envelope.unfinished() {
			l.skips.add(l.Name, l.line, cutShort, nil)
		}
		l.lines = nil // which frees its buffers
	}
	for _, w := range l.block {
		*w.count++
	}
	l.Requests += int64(len(l.block))
	return nil
}

// readLine adds the line's request to the block, or the line to the skips.
func (l *Log) readLine(line []byte) {
	if l.tooLong || len(line) > maxLine {
		l.tooLong = false
		l.skips.add(l.Name, l.line, tooLong, nil)
		return
	}
	p := l.parser
	switch flaw := p.parse(line); {
	case flaw == nothing:
		return
	case flaw != "":
		l.skips.add(l.Name, l.line, flaw, p.inner)
		return
	case p.remark && l.hasStatus:
		l.skips.add(l.Name, l.line, notAccess, p.inner)
		return
	case p.status != 0 && !l.hasStatus:
		l.hasStatus = true
		l.dropRemarks()
	}
	start := len(l.data)
	l.data = p.appendPacked(l.data, p.config.Omit)
	l.block = append(l.block, waiting{p.time, l.line, start, len(l.data), p.remark, l.origins.counter(&p.origin)})
}

func (l *Log) dropRemarks() {
	l.block = slices.DeleteFunc(l.block, func(w waiting) bool {
		if w.remark {
			l.skips.add(l.Name, w.line, notAccess, nil)
		}
		return w.remark
	})
}

// advance moves reached on by the block, which is not empty.
func (l *Log) advance() {
	var times [blockSize]int64
	for i := range l.block {
		times[i] = l.block[i].time
	}
	slices.Sort(times[:len(l.block)])
	l.reached = max(l.reached, times[(len(l.block)-1)/2])
}
