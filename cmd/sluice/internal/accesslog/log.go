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

	lines   *bufio.Scanner
	line    int
	tooLong bool // the line that is being scanned has lost its start
	parser  *parser
	skips   *Skips

	block []Entry // read, and not yet merged
	// reached is the latest time that half of a block has reached. Unlike the
	// latest time of all, it is not thrown by a line with a wrong date.
	reached int64
}

// NewLog starts to read a log, which may be gzipped, and reports to skips each
// line that holds no request.
func NewLog(name string, r io.Reader, config Config, skips *Skips) (*Log, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	magic, err := buffered.Peek(2)
	if string(magic) == "\x1f\x8b" {
		r, err = gzip.NewReader(buffered)
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	l := &Log{Name: name, parser: newParser(config), skips: skips}
	l.lines = bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	l.lines.Buffer(make([]byte, bufferSize), 2*maxLine)
	l.lines.Split(l.split)
	return l, l.readBlock()
}

// Empty reports whether the log holds no request.
func (l *Log) Empty() bool { return l.Requests == 0 }

// Records reports whether the lines read so far have a place for one of
// [Config.Extras], even an empty one. Every JSON line has one for a named field.
func (l *Log) Records(extra string) bool {
	i := slices.Index(l.parser.extras, extra)
	return i >= 0 && l.parser.recorded[i]
}

// UnseenFields returns those of [Config.Fields] that were looked for, and that no line has had.
func (l *Log) UnseenFields() []string { return slices.Sorted(maps.Values(l.parser.json.unseen)) }

// split is bufio.ScanLines, but drops what a line has over maxLine instead of
// failing, and takes a lone carriage return for a line's end too.
func (l *Log) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	if len(data) > 0 && data[0] == 0 { // a log that is truncated while open starts with a hole
		rest := bytes.TrimLeft(data, "\x00")
		advance, line, err := l.split(rest, atEOF)
		return len(data) - len(rest) + advance, line, err
	}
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
	return 0, nil, nil
}

// readBlock reads the next requests. The block is empty at the log's end.
func (l *Log) readBlock() error {
	l.block = l.block[:0]
	for len(l.block) < blockSize && l.lines.Scan() {
		l.line++
		line := l.lines.Bytes()
		if l.tooLong || len(line) > maxLine {
			l.tooLong = false
			l.skips.add(l.Name, l.line, tooLong, nil)
			continue
		}
		// Files that have been joined have a byte order mark in the middle.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		l.block = append(l.block, Entry{line: l.line})
		if flaw := l.parser.parse(line, &l.block[len(l.block)-1]); flaw != "" {
			l.block = l.block[:len(l.block)-1]
			l.skips.add(l.Name, l.line, flaw, line)
		}
	}
	if err := l.lines.Err(); err != nil {
		return fmt.Errorf("reading %s, after line %d: %w", l.Name, l.line, err)
	}
	l.Requests += int64(len(l.block))
	return nil
}

// advance moves reached on by the block, which is not empty.
func (l *Log) advance() {
	var times [blockSize]int64
	for i := range l.block {
		times[i] = l.block[i].Time
	}
	slices.Sort(times[:len(l.block)])
	l.reached = max(l.reached, times[(len(l.block)-1)/2])
}
