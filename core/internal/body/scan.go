package body

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// A scanner adds the values in a body to f, in bounded memory, until f has an error.
// It stops at malformed input, as the handler's parser does.
type scanner func(body io.Reader, f *field)

// maxValue is how much of a value a scanner keeps. It is more than a peek can find.
const maxValue = maxPeek + 1

// scanner returns the scanner for the body, or nil if neither FormValue nor the framework's binder
// reads fields from such a body.
func (s Source) scanner() scanner {
	r := s.HTTP
	if !hasBody(r) {
		return nil
	}
	var scan scanner
	switch kind := mediaType(r); kind {
	case typeForm:
		if takesForm(r.Method) || s.BindsBody && r.Method == "QUERY" { // Gin reads the form of a QUERY itself.
			scan = scanForm
		}
	case typeMultipart:
		_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // With no boundary there are no parts.
		scan = func(body io.Reader, f *field) { scanParts(multipart.NewReader(body, params["boundary"]), f) }
	case typeJSON:
		if s.BindsBody {
			scan = scanJSON
		}
	case "application/xml", "text/xml":
		if s.BindsBody {
			scan = func(body io.Reader, f *field) { scanXML(body, max(s.Limit, maxValue), f) }
		}
	case "application/yaml", "application/x-yaml", "application/toml", "application/bson", "application/msgpack", "application/x-msgpack":
		if s.BindsManyFormats {
			scan = func(body io.Reader, f *field) { scanOpaque(bufio.NewReader(body), kind, f) }
		}
	}
	return scan
}

func scanForm(body io.Reader, f *field) {
	r := bufio.NewReader(body)
	var pair []byte
	for end := false; !end && f.err == nil; {
		c, err := r.ReadByte()
		end = err != nil
		if !end && c != '&' {
			pair = appendUpTo(pair, c, maxValue)
			continue
		}
		name, value, _ := strings.Cut(string(pair), "=")
		if name, err := url.QueryUnescape(name); err == nil && isLike(name, f.name) {
			plain, _ := url.QueryUnescape(value)
			f.add(cmp.Or(plain, value)) // A value that is cut short may end inside an escape.
			f.checkLength(len(pair))
		}
		pair = pair[:0]
	}
}

// checkLength fails a value that has been cut short, since the missing end might make it a different
// value.
func (f *field) checkLength(n int) {
	if n >= maxValue {
		f.err = fail(http.StatusBadRequest, "the field %q is too long", f.name)
	}
}

func appendUpTo(text []byte, c byte, most int) []byte {
	if len(text) < most {
		return append(text, c)
	}
	return text
}

func scanParts(parts *multipart.Reader, f *field) {
	for f.err == nil {
		part, err := parts.NextPart()
		if err != nil {
			return
		}
		if part.FileName() == "" && isLike(part.FormName(), f.name) {
			value, _ := io.ReadAll(io.LimitReader(part, maxValue)) // An error shows at the next part.
			f.add(string(value))
			f.checkLength(len(value))
		}
	}
}

func scanJSON(body io.Reader, f *field) {
	wanted := nameMatcher(f.name, true)
	buffer := make([]byte, Small)
	next := func() []byte {
		n, _ := io.ReadAtLeast(body, buffer, 1) // An error ends the text, and the handler will see the error.
		return buffer[:n]
	}
	eachMember(next(), next, maxValue, wanted, func(_, value []byte, _, _ int) bool {
		if text, ok := scalar(value); ok && string(value) != "null" {
			f.add(text)
			f.checkLength(len(value))
		}
		return f.err == nil
	})
}

// scanXML looks at the root's attributes and children. A token is held whole, so a token over the
// limit is an error.
func scanXML(body io.Reader, limit int64, f *field) {
	capped := &io.LimitedReader{R: body}
	decoder := xml.NewDecoder(capped)
	var text []byte
	for depth, wanted := 0, false; f.err == nil; {
		capped.N = limit
		token, err := decoder.RawToken()
		if capped.N == 0 {
			f.err = fail(http.StatusRequestEntityTooLarge, "a text in the body is larger than %d bytes", limit)
		}
		if err != nil {
			return
		}
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			if depth == 2 {
				wanted = isLike(token.Name.Local, f.name)
				text = text[:0]
			}
			for _, attr := range token.Attr {
				if depth == 1 && isLike(attr.Name.Local, f.name) {
					f.add(attr.Value)
				}
			}
		case xml.CharData:
			if depth == 2 && wanted {
				text = append(text, token...)
				f.checkLength(len(text))
			}
		case xml.EndElement:
			if depth == 2 && wanted {
				f.add(string(text))
			}
			depth--
		}
	}
}

// scanOpaque is for formats whose parsers the core does not link. It fails a body that may have the
// field at all: by the field's name, by an escape or a tag that could spell the name, or by position
// in a MessagePack array.
func scanOpaque(body *bufio.Reader, kind string, f *field) {
	name := `(?i)(^|[^\w-])`
	for _, r := range f.name {
		if r != '_' && r != '-' {
			name += regexp.QuoteMeta(string(r)) + `[_-]?`
		}
	}
	inArray := false
	switch {
	case strings.HasSuffix(kind, "msgpack"): // A number may follow the name, and look like a letter.
		first, _ := body.Peek(1)
		inArray = len(first) == 1 && (first[0]&0xf0 == 0x90 || first[0]&0xfe == 0xdc)
	case kind == "application/bson":
		name += `\x00`
	default:
		name += `\W|\\[ux\r\n]|!!binary`
	}
	if inArray || regexp.MustCompile(name).MatchReader(body) {
		f.err = fail(http.StatusUnsupportedMediaType, "a body of this Content-Type must not have the field %q", f.name)
	}
}
