package routers

import (
	"encoding/base64"
	"net/url"
	"testing"

	"github.com/sluice/sluice/core"
)

// Every spelling of a Connect call by GET meets the rules and the counter of the same call by POST.
func TestConnectGet(t *testing.T) {
	const path, ada = "/shop.Search/Find", `{"user":"ada?>>"}`
	post := "POST " + path + asJSON + ada
	get := func(query string) string { return "GET " + path + "?" + query }
	plain := "encoding=json&message=" + url.QueryEscape(ada)
	sameCall := []string{
		get(plain), get("connect=v1&" + plain), get("%65ncoding=json&m%65ssage=" + url.QueryEscape(ada)),
		get("encoding=json&base64=1&message=" + base64.RawURLEncoding.EncodeToString([]byte(ada))),
		get("encoding=json&base64=1&message=" + base64.URLEncoding.EncodeToString([]byte(ada))),
	}
	limited := func(key core.Key) app {
		return everywhere(perMinute(1, key, "POST "+path)).on("GET "+path, "POST "+path)
	}
	for name, key := range map[string]core.Key{
		"ip": core.ByIP(), "json": core.ByJSON("user"), "body": core.ByBody(), "either": core.FirstOf(core.ByForm("user"), core.ByJSON("user")),
	} {
		t.Run(name, func(t *testing.T) {
			limited(key).run(t, func(_ *testing.T, s site) {
				s.expect("200", post)
				s.expect("429 429 429 429 429", sameCall...)
				s.expect("200 200", get("message=hello"), get("message=hello&encoding=utf-8"))
			})
		})
	}
	limited(core.ByJSON("user")).run(t, func(_ *testing.T, s site) {
		s.expect("200 200", get(plain), get("encoding=json&message="+url.QueryEscape(`{"user":"bob"}`)))
		s.expect("400 400 400 400 400 415",
			get(plain+"&message=%7B%7D"), get(plain)+asJSON+`{"user":"eve"}`, get(plain+"&user=eve"),
			get("encoding=json&base64=1&message=!"), get("encoding=json&message=%7B"), get("encoding=proto&base64=1&message=CgNhZGE"))
	})
}
