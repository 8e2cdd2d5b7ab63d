package body

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/internal/bulk"
)

const (
	jsonType      = "application/json; charset=utf-8"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data; boundary=b"
	limit         = 256
)

func post(query, contentType, content string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(content))) // of unknown length
	r.URL.RawQuery = query
	r.Header.Set("Content-Type", contentType)
	return r
}

func source(r *http.Request) Source { return Source{HTTP: r, Limit: limit} }

func multipartOf(values ...string) (content string) {
	for _, value := range values {
		content += "--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\n" + value + "\r\n"
	}
	return content + "--b--\r\n"
}

func TestFields(t *testing.T) {
	for _, c := range []struct {
		read                               func(Source, string) (string, *Error)
		field, query, contentType, content string
		want                               string
		status                             int
	}{
		{Source.JSON, "email", "", jsonType, `{"x":{"email":"no"},"EMAIL":"\u0061"}`, "a", 0},
		{Source.JSON, "key", "", "Application/Problem+JSON", `{"\u212aey":"a"}`, "a", 0}, // the Kelvin sign
		{Source.JSON, "user.id", "", jsonType, `{"User":{"id":1.0e1}}`, "10", 0},
		{Source.JSON, "id", "", jsonType, `{"id":9007199254740993}`, "9007199254740993", 0},
		{Source.JSON, "id", "", jsonType, `{"id":-0}`, "0", 0},
		{Source.JSON, "user.id", "", jsonType, `{"user":null}`, "", 0},
		{Source.JSON, "email", "", jsonType, `{"email":null}`, "", 0},
		{Source.JSON, "email", "", "", ``, "", 0},
		{Source.JSON, "email", "", jsonType, `{"email":"x","EMAIL":"a"}`, "", 400},
		{Source.JSON, "email", "", jsonType, `{"email":null,"email":"a"}`, "", 400},
		{Source.JSON, "user.id", "", jsonType, `{"user":{"id":1},"user":{}}`, "", 400},
		{Source.JSON, "email", "Email=a", jsonType, `{"email":"x"}`, "", 400},
		{Source.JSON, "email", "", jsonType, `{"email":"a"} {"email":"b"}`, "", 400},
		{Source.JSON, "email", "", jsonType, `{"email":["a"]}`, "", 400},
		{Source.JSON, "email", "", jsonType, `[{"email":"a"}]`, "", 400},
		{Source.JSON, "email", "", jsonType, `1e999`, "", 400},
		{Source.JSON, "email", "", jsonType, `{"email":"` + strings.Repeat("a", limit) + `"}`, "", 413},
		{Source.JSON, "email", "", formType, `email=a`, "", 415},
		{Source.Form, "email", "", formType, `x=1&%65mail=a+b`, "a b", 0},
		{Source.Form, "email", "email=a", "", ``, "a", 0},
		{Source.Form, "email", "", multipartType, multipartOf("a"), "a", 0},
		{Source.Form, "email", "", multipartType, multipartOf("a", "b"), "", 400},
		{Source.Form, "email", "", multipartType, "junk", "", 400},
		{Source.Form, "email", "email=b", formType, `email=a`, "", 400},
		{Source.Form, "email", "", formType, `EMAIL=a`, "", 400},
		{Source.Form, "email", "", formType, `email=%zz`, "", 400},
		{Source.Form, "email", "", jsonType, `{"email":"a"}`, "", 415},
	} {
		r := post(c.query, c.contentType, c.content)
		got, err := c.read(source(r), c.field)
		status := 0
		if err != nil {
			status = err.Status
		}
		if got != c.want || status != c.status {
			t.Errorf("%q?%s: got %q, %v; want %q, %d", c.content, c.query, got, err, c.want, c.status)
		}
		if rest, _ := io.ReadAll(r.Body); string(rest) != c.content {
			t.Errorf("%q: the handler reads %q", c.content, rest)
		}
	}
}

func TestFormThatMiddlewareHasParsed(t *testing.T) {
	for _, r := range []*http.Request{post("", formType, "email=a"), post("", multipartType, multipartOf("a"))} {
		r.FormValue("csrf")
		if got, err := source(r).Form("email"); got != "a" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestReadErrors(t *testing.T) {
	broken := errors.New("broken")
	r := httptest.NewRequest(http.MethodPost, "/", iotest.ErrReader(broken))
	if _, err := source(r).Read(); err == nil || err.Status != 400 {
		t.Errorf("a broken body: %v", err)
	}
	if _, err := io.ReadAll(r.Body); !errors.Is(err, broken) {
		t.Errorf("the handler gets %v", err)
	}
	r = httptest.NewRequest(http.MethodPost, "/", iotest.ErrReader(broken))
	r.ContentLength = limit + 1
	if _, err := source(r).Read(); err == nil || err.Status != 413 {
		t.Errorf("a body that is declared too large is read: %v", err)
	}
}

// Whenever the key is accepted and the handler can read the field, they agree.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"email":"a"}`, `{"eMail":"a","email":null}`, `{"email":"\ud800"}`, "{\"email\":\"\xff\"}", `[`, `null`, `{"a":1e999,"email":"a"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		r := post("", jsonType, content)
		key, err := source(r).JSON("email")
		var handler struct{ Email string }
		if err == nil && json.NewDecoder(r.Body).Decode(&handler) == nil && handler.Email != key {
			t.Fatalf("the key is %q, and the handler reads %q", key, handler.Email)
		}
	})
}

func FuzzForm(f *testing.F) {
	f.Add("", formType, "email=a")
	f.Add("email=b;c", formType, "x=1")
	f.Add("", multipartType, multipartOf("a"))
	f.Add("email=a", formType+";;", "email=b")
	f.Fuzz(func(t *testing.T, query, contentType, content string) {
		r := post(query, contentType, content)
		if key, err := source(r).Form("email"); err == nil && r.FormValue("email") != "" && keypart.Identifier(r.FormValue("email")) != keypart.Identifier(key) {
			t.Fatalf("the key is %q, and the handler reads %q", key, r.FormValue("email"))
		}
	})
}

func TestTinyMembersTakeFewAllocations(t *testing.T) {
	for _, size := range bulk.Size([]int{400_000, 4_000_000}, []int{400_000}) {
		for _, tiny := range []string{`"a":1,`, `"\u0061":[{}],`} {
			content := `{"user":{` + strings.Repeat(tiny, size/len(tiny)) + `"email":"a"}}`
			allocations := testing.AllocsPerRun(1, func() {
				if got, err := (Source{HTTP: post("", jsonType, content), Limit: 4 << 20}).JSON("user.email"); got != "a" {
					t.Errorf("got %q, %v", got, err)
				}
			})
			if allocations > 100 { // most make the request, or double the buffer
				t.Errorf("%d bytes of %s: %v allocations", size, tiny, allocations)
			}
		}
	}
}

// However the body is cut into reads, the handler never gets the whole of another value.
func TestGuardFailsTheReadInTime(t *testing.T) {
	for contentType, content := range map[string]string{
		jsonType: `{"a":{"email":"x"},"email":"b"}`, formType: "email=b", multipartType: multipartOf("a", "b"),
		"text/xml": `<a><email>b</email></a>`, "application/msgpack": "\x81\xa5email\xa1b", "application/bson": "\x12\x00\x00\x00\x02email\x00\x02\x00\x00\x00b\x00\x00",
	} {
		for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader, iotest.HalfReader} {
			r := post("", contentType, content)
			scan := Source{HTTP: r, Limit: limit, BindsBody: true, BindsManyFormats: true}.scanner()
			g := &guard{ReadCloser: io.NopCloser(cut(r.Body)), scan: scan, field: field{name: "email", value: "a", found: true}}
			got, err := io.ReadAll(g)
			if _, ok := errors.AsType[*Error](err); !ok || string(got) == content && contentType != formType { // a form is parsed only at its end
				t.Errorf("%s: the handler reads %q, %v", contentType, got, err)
			}
		}
	}
}
