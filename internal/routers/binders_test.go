package routers

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	gojson "github.com/goccy/go-json"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echo5limit"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/internal/bulk"
)

// The structs that handlers bind the field user_id to.
type (
	tagged[T int | string] struct {
		UserID T `form:"user_id" query:"user_id" param:"user_id" uri:"user_id" header:"user_id" json:"user_id" xml:"user_id" yaml:"user_id" toml:"user_id"`
	}
	untagged struct {
		UserID string `json:"user_id"`
	}
	renamed struct {
		Who string `json:"user_id"`
	}
	// Its body is bound by the Go name.
	urlTagged struct {
		UserID string `form:"user_id" query:"user_id" param:"user_id"`
	}
)

func (v tagged[T]) String() string {
	if v == (tagged[T]{}) {
		return ""
	}
	return fmt.Sprint(v.UserID)
}

func (v untagged) String() string  { return v.UserID }
func (v renamed) String() string   { return v.Who }
func (v urlTagged) String() string { return v.UserID }

// A binder is the context of either version of Echo.
type binder interface{ Bind(any) error }

// A reader is one way in which a handler gets the field. It gets "" if binding fails.
type reader struct {
	framework string // how its name begins; "" for all
	keys      string // the kinds of key that it goes with
	read      func(*http.Request, *gin.Context, binder) string
}

func bound[T fmt.Stringer](bind func(any) error) string {
	var v T
	if bind(&v) != nil {
		return ""
	}
	return v.String()
}

func plainReader(keys string, read func(*http.Request) string) reader {
	return reader{"", keys, func(r *http.Request, _ *gin.Context, _ binder) string { return read(r) }}
}

func ginReader[T fmt.Stringer](keys string, bind func(*gin.Context, any) error) reader {
	return reader{"gin", keys, func(_ *http.Request, c *gin.Context, _ binder) string {
		return bound[T](func(v any) error { return bind(c, v) })
	}}
}

func echoReader[T fmt.Stringer](keys string) reader {
	return reader{"echo", keys, func(_ *http.Request, _ *gin.Context, c binder) string {
		value, _ := url.PathUnescape(bound[T](c.Bind)) // Echo leaves that to the handler
		return value
	}}
}

var readers = []reader{
	plainReader("query", func(r *http.Request) string { return r.URL.Query().Get("user_id") }),
	plainReader("query form", func(r *http.Request) string { return r.FormValue("user_id") }),
	plainReader("query form", func(r *http.Request) string { return r.PostFormValue("user_id") }),
	plainReader("query form", func(r *http.Request) (value string) {
		http.AllowQuerySemicolons(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { value = r.FormValue("user_id") })).ServeHTTP(nil, r)
		return value
	}),
	plainReader("header", func(r *http.Request) string { return r.Header.Get("user_id") }),
	plainReader("cookie", func(r *http.Request) string {
		if cookie, err := r.Cookie("user_id"); err == nil {
			return cookie.Value
		}
		return ""
	}),
	plainReader("json either", func(r *http.Request) string { return bound[untagged](json.NewDecoder(r.Body).Decode) }),
	// This is what Gin uses under its build tag go_json.
	plainReader("json", func(r *http.Request) string { return bound[untagged](gojson.NewDecoder(r.Body).Decode) }),

	ginReader[tagged[string]]("query form json either", (*gin.Context).ShouldBind),
	ginReader[tagged[int]]("query form json either", (*gin.Context).ShouldBind),
	ginReader[urlTagged]("query form", (*gin.Context).ShouldBind),
	ginReader[untagged]("json either", (*gin.Context).ShouldBind),
	ginReader[tagged[int]]("query", (*gin.Context).ShouldBindQuery),
	ginReader[tagged[int]]("param", (*gin.Context).ShouldBindUri),
	ginReader[tagged[int]]("header", (*gin.Context).ShouldBindHeader),
	{"gin", "json", func(r *http.Request, c *gin.Context, _ binder) string {
		if r.ContentLength == 0 && r.Method != http.MethodPost {
			return "" // here only a name like the field's is refused, or every search would be
		}
		return bound[renamed](c.ShouldBind)
	}},
	{"gin", "cookie", func(_ *http.Request, c *gin.Context, _ binder) string {
		value, _ := c.Cookie("user_id")
		return value
	}},
	{"gin", "query", func(_ *http.Request, c *gin.Context, _ binder) string {
		values := map[string]string{}
		_ = c.ShouldBindQuery(&values)
		return values["user_id"]
	}},

	echoReader[tagged[string]]("query form json either param"),
	echoReader[tagged[int]]("query form json either param"),
	echoReader[urlTagged]("query form param"),
	{"chi", "param", func(r *http.Request, _ *gin.Context, _ binder) string {
		value, _ := url.PathUnescape(chi.URLParam(r, "user_id"))
		return value
	}},
}

// bindingRouter serves / and /{user_id} with handle, behind the gate.
func bindingRouter(framework string, gate *core.Gate, handle func(*http.Request, *gin.Context, binder)) http.Handler {
	switch framework {
	case "gin":
		router := gin.New()
		router.Use(ginlimit.FromGate(gate))
		for _, path := range []string{"/", "/:user_id"} {
			router.Any(path, func(c *gin.Context) { handle(c.Request, c, nil) })
		}
		return router
	case "echo":
		e := echo.New()
		e.Use(echolimit.FromGate(gate))
		for _, path := range []string{"/", "/:user_id"} {
			e.Any(path, func(c echo.Context) error { handle(c.Request(), nil, c); return nil })
		}
		return e
	case "echo5":
		e := echo5.New()
		e.Use(echo5limit.FromGate(gate))
		for _, path := range []string{"/", "/:user_id"} {
			e.Any(path, func(c *echo5.Context) error { handle(c.Request(), nil, c); return nil })
		}
		return e
	}
	router := chi.NewRouter()
	router.Use(chilimit.FromGate(gate))
	for _, path := range []string{"/", "/{user_id}"} {
		router.HandleFunc(path, func(_ http.ResponseWriter, r *http.Request) { handle(r, nil, nil) })
	}
	return router
}

// overPeek makes a body too large to be read ahead.
var overPeek = strings.Repeat("x", 70_000)

// A shuffler makes requests that give the field in several places and spellings.
type shuffler struct {
	*rand.Rand
	likesJSON bool
}

func (s shuffler) pick(words string) string {
	all := strings.Split(words, "|")
	return all[s.IntN(len(all))]
}

func (s shuffler) value() string { return s.pick("7|7|7|07|+7|9|ada") }

// fields joins up to two fields, each written by format from a name and a value.
func (s shuffler) fields(names, sep string, format func(name, value string) string) string {
	var fields []string
	for range s.IntN(3) {
		fields = append(fields, format(s.pick("user_id|user_id|user_id|user_id|other|UserID|"+names), s.value()))
	}
	if s.IntN(30) == 0 {
		fields = append([]string{format("padding", overPeek)}, fields...)
	}
	return strings.Join(fields, sep)
}

func (s shuffler) body() (contentType, content string) {
	format := s.IntN(8)
	if s.likesJSON && s.IntN(4) > 0 {
		format = 2
	}
	switch format {
	case 0:
		return s.pick("application/x-www-form-urlencoded|Application/X-WWW-Form-Urlencoded; charset=utf-8"), s.pairs("&")
	case 1:
		return "multipart/form-data; boundary=b", s.fields("USER_ID", "", func(name, value string) string {
			return fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", name, value)
		}) + "--b--\r\n"
	case 2, 3, 4:
		contentType = s.pick("application/json|application/json|application/json; charset=utf-8|application/x+json|Application/JSON|application/json\t;|application/json x")
		return contentType, "{" + s.fields(`USER_ID|uſer_id|user_İd|\u0075ser_id|\u0075\u0073|userid`, ",", func(name, value string) string {
			if (value == "7" || value == "9") && s.IntN(2) == 0 {
				return fmt.Sprintf(`"%s": %s`, name, value)
			}
			return fmt.Sprintf(`"%s":%q`, name, value)
		}) + "}" + s.pick(`|||| {"user_id":"9"}`)
	case 5:
		return s.pick("application/xml|text/xml"), "<a>" + s.fields("x:user_id", "", func(name, value string) string {
			return fmt.Sprintf("<%s>%s</%[1]s>", name, value)
		}) + "</a>"
	case 6:
		kind, format, _ := strings.Cut(s.pick(`yaml "%s": %q|toml "%s" = %q`), " ")
		return "application/" + kind, s.fields(`\u0075ser_id`, "\n", func(name, value string) string { return fmt.Sprintf(format, name, value) })
	}
	return s.pick("|application/json"), ""
}

func (s shuffler) pairs(sep string) string {
	return s.fields("USER_ID|Who|%75ser_id", sep, func(name, value string) string { return name + "=" + value })
}

func (s shuffler) request(hasParam bool) (_ *http.Request, text string) {
	target := "/"
	if hasParam {
		target += s.pick(s.value() + "|%37")
	}
	if s.IntN(3) > 0 {
		target += "?" + s.pairs(s.pick("&|&|&|;"))
	}
	contentType, content := s.body()
	var body io.Reader = strings.NewReader(content)
	coding := s.pick("|||||chunked")
	if coding != "" && content != "" {
		body = io.MultiReader(body)
	}
	r := httptest.NewRequest(s.pick("POST|POST|POST|PUT|GET|DELETE|QUERY"), target, body)
	r.Header.Set("Content-Type", contentType)
	for range s.IntN(3) {
		r.Header.Add("user_id", s.value())
		r.Header.Add("Cookie", "user_id="+s.pick(s.value()+`|%37|"7"|%207`))
	}
	text = fmt.Sprintf("%s %s, %q, %s\n%s", r.Method, target, contentType, coding, content)
	return r, strings.ReplaceAll(text, overPeek, "…")
}

// Whatever value the handler sees, the request has been counted under it.
func TestKeysAgreeWithBinders(t *testing.T) {
	for kind, key := range map[string]core.Key{
		"query": core.ByQuery("user_id"), "form": core.ByForm("user_id"), "json": core.ByJSON("user_id"), "param": core.ByParam("user_id"),
		"header": core.ByHeader("user_id"), "cookie": core.ByCookie("user_id"),
		"either": core.FirstOf(core.ByJSON("user_id"), core.ByForm("user_id")),
	} {
		for framework := range frameworks {
			t.Run(kind+"/"+framework, func(t *testing.T) {
				var ours []reader
				for _, r := range readers {
					if strings.Contains(r.keys, kind) && strings.HasPrefix(framework, r.framework) {
						ours = append(ours, r)
					}
				}
				var counted, seen string
				limiter := newLimiter(t, core.Config{Observe: func(d core.Decision) { counted = d.Client() }})
				gate, err := limiter.Gate(perMinute(1e9, key))
				if err != nil {
					t.Fatal(err)
				}
				s, way, agreed := shuffler{rand.New(rand.NewPCG(1, 5)), kind == "json"}, 0, 0
				router := bindingRouter(framework, gate, func(r *http.Request, g *gin.Context, e binder) { seen = ours[way].read(r, g, e) })
				requests := bulk.Size(2000, 400)
				for range requests {
					r, text := s.request(kind == "param" || s.IntN(8) == 0)
					way, seen = s.IntN(len(ours)), ""
					router.ServeHTTP(httptest.NewRecorder(), r)
					if seen == "" {
						continue
					}
					usage, err := limiter.Peek(t.Context(), "r", &core.Request{Parts: map[string]string{key.Parts()[0]: seen}})
					if err != nil || usage.Client != counted {
						t.Fatalf("reader %d sees %q, and it is counted as %s:\n%s", way, seen, counted, text)
					}
					agreed++
				}
				if agreed < requests/40 {
					t.Errorf("only %d handlers saw a value, which shows little", agreed)
				}
			})
		}
	}
}
