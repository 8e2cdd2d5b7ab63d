package accesslog

import "bytes"

// readPairs reads logfmt, as slog's text handler writes it, or its default
// handler after the time of Go's log package:
//
//	time=2026-03-02T09:00:00Z level=INFO msg=REQUEST method=GET uri=/ status=200 remote_ip=192.0.2.1
//	INFO REQUEST method=GET uri=/ status=200 remote_ip=192.0.2.1
func readPairs(p *parser, line []byte) Flaw {
	if isDigit(line[0]) {
		return otherOutput
	}
	first, _ := cutField(line)
	key, _, isPair := bytes.Cut(first, []byte("="))
	level := string(bytes.TrimRight(first, "+-0123456789"))
	hasLevel := level == "DEBUG" || level == "INFO" || level == "WARN" || level == "ERROR"
	if !hasLevel && (!isPair || !isKey(key)) {
		return otherOutput
	}
	f := p.fields
	clear(f.found)
	f.found[messageField].present = hasLevel
	for rest := line; len(rest) > 0; {
		var value []byte
		if key, value, rest = cutPair(rest); key == nil {
			continue
		}
		if t := f.tree.find(key); t != nil {
			f.offer(t, value)
		}
	}
	if !f.has(ipField) && !f.has(pathField) && !f.has(requestField) && !f.has(methodField) {
		return otherOutput
	}
	return setFromFields(p)
}

// cutPair returns a nil key for a word of a message.
func cutPair(text []byte) (key, value, rest []byte) {
	text = trimBlanks(text)
	word, rest := cutField(text)
	key, value, isPair := bytes.Cut(word, []byte("="))
	if !isPair || !isKey(key) {
		return nil, nil, rest
	}
	if hasPrefix(value, `"`) {
		value, rest, _ = cutGoString(text[len(key)+1:])
	}
	return key, value, rest
}

func isKey(text []byte) bool { return len(text) > 0 && !bytes.ContainsAny(text, `/?"[`) }
