package routers

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/bulk"
)

const (
	asJSON      = "\nContent-Type: application/json\n\n"
	asForm      = "\nContent-Type: application/x-www-form-urlencoded\n\n"
	asMultipart = "\nContent-Type: multipart/form-data; boundary=b\n\n"
)

func formPart(disposition, content string) string {
	return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + content + "\r\n"
}

func TestWaysRound(t *testing.T) {
	const xff, peer, viewer = "\nX-Forwarded-For: ", "\nPeer: ", "\nCloudFront-Viewer-Address: "
	const uuid = "f47ac10b-58cc-4372-a567-0e02b2c3d479"
	once := func(key core.Key) app { return everywhere(perMinute(1, key)).on("GET /", "POST /", "GET /{id}") }
	byIP, either := once(core.ByIP()), core.FirstOf(core.ByJSON("email"), core.ByForm("email"))
	deletes := everywhere(perMinute(0, core.ByIP(), "DELETE /x")).on("POST /x", "POST /y")
	allButPosts := perMinute(0, core.ByIP())
	allButPosts.Except = []string{"POST /x"}

	for name, c := range map[string]struct {
		app      app
		requests []string
		want     string
	}{
		"NAT64": {byIP, each(peer, "[64:ff9b::203.0.113.7]:1", "[64:ff9b::198.51.100.9]:1", "203.0.113.7:1", "[64:ff9b:1:2::198.51.100.9]:1"), "200 200 429 429"},
		"6to4 and Teredo": {byIP,
			each(peer, "[2002:cb00:7107:1::1]:1", "[2002:cb00:7107:2::1]:1", "[2001:0:4136:e378:8000:63bf:34ff:8ef8]:1", "[::1]:1", "[::203.0.113.7]:1"), "200 429 429 200 429"},
		"a carried address is denied": {byIP.with(core.Config{Deny: []string{"203.0.113.0/24", "2002:c633:6409::/48"}}),
			each(peer, "[64:ff9b::203.0.113.7]:1", "[2002:cb00:7107::1]:1", "[2002:c633:6409::1]:1", "198.51.100.9:1"), "403 403 403 200"},
		"and earns nothing": {byIP.with(core.Config{Allow: []string{"10.0.0.1"}, TrustedProxies: []string{"10.0.0.1"}}),
			each(peer+"[2002:a00:1::1]:1"+xff, "203.0.113.7", "203.0.113.8"), "200 429"},
		"CloudFront": {byIP.with(core.Config{TrustedProxies: []string{"192.0.2.1"}, ClientIPHeader: "CloudFront-Viewer-Address"}),
			each(viewer, "2001:db8:1:1:a:b:c:d:50001", "2001:db8:1:2:a:b:c:d:50001", "2001:db8:1:1::d:443", "2001:db8::a:b:c:d:443", "2001:db8::e:b:c:d:443",
				"203.0.113.7:1", "203.0.113.7:2"), "200 200 429 200 429 200 429"},
		"a port after IPv6": {byIP.with(core.Config{TrustedProxies: []string{"192.0.2.1"}}),
			each(xff, "2001:db8:1:1:a:b:c:d:50001", "2001:db8:1:2:a:b:c:d:50001", "2001:db8:1:1::1"), "200 200 429"},
		"a CDN, by hops": {byIP.with(core.Config{ProxyHops: 2}),
			each(xff, "203.0.113.7, 198.51.100.1", "203.0.113.8, 198.51.100.1", "6.6.6.6, 203.0.113.7"+xff+"198.51.100.2"), "200 200 429"},
		"a client on the LAN": {byIP.with(core.Config{TrustedProxies: []string{"private"}, ProxyHops: 1}),
			each(peer+"10.0.0.1:1"+xff, "6.6.6.6, 10.9.9.9", "7.7.7.7, 10.9.9.9", "10.9.9.8"), "200 429 200"},
		"hops need a listed peer": {byIP.with(core.Config{TrustedProxies: []string{"private"}, ProxyHops: 1}), each(xff, "6.6.6.6", "7.7.7.7"), "200 429"},

		"Unicode": {once(core.IgnoreCase(core.ByQuery("k"))),
			each("GET /?k=", "zo%C3%AB", "ZOE%CC%88", "zoe", "kim", "%EF%BD%8Bim"), "200 429 200 200 429"},
		"numbers in a path":  {once(core.ByParam("id")), each("GET /", "7", "07", "+7", "70", "-7", "0", "-00"), "200 429 429 200 200 200 429"},
		"numbers in a query": {once(core.ByQuery("k")), each("GET /?k=", "7", "07", "+7", "%2B7", "7.5"), "200 429 429 429 200"},
		"numbers in a form":  {once(core.ByForm("k")), each("POST /"+asForm+"k=", "7", "007", "a07"), "200 429 200"},
		"a UUID": {once(core.ByParam("id")),
			each("GET /", uuid, strings.ToUpper(uuid), "{"+uuid+"}", "urn:uuid:"+uuid, strings.ReplaceAll(uuid, "-", ""), "0"+uuid[1:]), "200 429 429 429 429 200"},
		"a UUID in JSON": {once(core.ByJSON("k")), each("POST /"+asJSON+`{"k":"`, uuid+`"}`, strings.ToUpper(uuid)+`"}`), "200 429"},
		"a cookie":       {once(core.ByCookie("s")), each("\nCookie: s=", "a+b", "%61+b", "a%20b", "a%"), "200 429 429 200"},
		"hosts": {once(core.ByHeader("Host")),
			each("GET http://", "a.example/", "a.example:8080/", "A.example./", "a.example.:80/", "[::1]/", "[::1]:80/", "[::2]/"), "200 429 429 429 200 429 200"},

		"JSON or a form": {once(either), []string{
			"POST /" + asForm + "email=a", "POST /" + asForm + "email=b", "POST /" + asMultipart + formPart(`name="email"`, "a") + "--b--", "GET /?email=b",
			"POST /" + asJSON + `{"email":"c"}`, "POST /" + asJSON + `{"email":"a"}`, "POST /\nContent-Type: text/xml\n\n<a/>",
		}, "200 200 429 429 200 429 415"},
		"JSON or the IP": {once(core.FirstOf(core.ByJSON("email"), core.ByIP())), []string{"POST /" + asForm + "email=a"}, "415"},
		"a decoy in JSON": {once(core.ByJSON("user_name")),
			[]string{"POST /?UserName=victim\nContent-Type: application/x+json\n\n" + `{"user_name":"decoy"}`}, "400"},
		"a decoy in the query": {once(core.ByQuery("key")), []string{
			"POST /?key=decoy" + asForm + "key=victim", "GET /?key=decoy&key=victim", "POST /?key=victim" + asForm + "key=victim", "POST /" + asForm + "key=victim",
		}, "400 400 200 429"},

		"an overridden method": {deletes, []string{
			"POST /x\nX-HTTP-Method-Override: DELETE", "POST /x?_method=delete", "POST /x" + asForm + "_method=DELETE", "POST /x" + asForm + "a=" + overPeek,
			"POST /x", "POST /x" + asForm + "a=1", "POST /x\nX-HTTP-Method-Override: PUT", "POST /y?_method=DELETE",
		}, "429 429 429 429 200 200 200 200"},
		"an exception for the method as sent": {everywhere(allButPosts).on("POST /x"),
			[]string{"POST /x", "POST /x" + asForm + "a=" + overPeek, "POST /x?_method=DELETE", "POST /x" + asForm + "_method=DELETE"}, "200 200 429 429"},
		"a final slash is no wildcard": {everywhere(perMinute(0, core.ByIP(), "/api/")).on("GET /api/", "GET /api/users"), each("GET /api/", "", "users"), "429 200"},
	} {
		t.Run(name, func(t *testing.T) {
			c.app.run(t, func(_ *testing.T, s site) { s.expect(c.want, c.requests...) })
		})
	}
}

func TestOrdinaryRequestsPass(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	upload := formPart(`name="id"; filename="a"`, large) + formPart(`name="id"`, "7") + "--b--\r\n"
	inURL := []string{
		"GET /7?id=7&page=2&Sort=a;b", "PUT /7?id=7" + asJSON + `{"id":7,"name":"a","owner":{"id":9},"tags":[{"id":1}],"user_id":3}`,
		"PUT /7?id=7" + asJSON + `{"id":null,"note":"\"id\":9"}`, "PUT /7?id=7" + asJSON + `[{"id":9}]`, "PUT /7?id=7" + asJSON + `{"id":`,
		"PUT /7?id=7" + asJSON + `{"data":"` + large + `","id":"7"}`, "POST /7?id=7" + asForm + "id=7&a=%zz", "POST /7?id=7" + asForm + "a=" + large,
		"POST /7?id=7" + asMultipart + upload, "POST /7?id=7\nContent-Type: application/octet-stream\n\nid=9",
		"POST /7?id=7\nContent-Type: text/xml\n\n<a><id>7</id><b><id>9</id></b></a>", "POST /7?id=7\nContent-Type: application/yaml\n\nidentity: valid",
	}
	for _, c := range []struct {
		key      core.Key
		requests []string
	}{
		{core.ByParam("id"), inURL},
		{core.ByQuery("id"), inURL},
		{core.ByForm("id"), []string{"POST /7?next=a" + asForm + "id=7&user_id=9", "POST /7?id=7" + asForm + "id=7", "POST /7" + asMultipart + upload}},
		{core.ByJSON("user.id"), []string{
			"POST /7?id=9&Page=1" + asJSON + `{"id":9,"user":{"id":7,"\u00e9":1,"i":2}}`, "GET /7?Page=1",
			"PUT /7?dry_run=1\nContent-Type: application/merge-patch+json\n\n" + `{"user":{"id":7}}`,
		}},
	} {
		t.Run(c.key.String(), func(t *testing.T) {
			a := everywhere(perMinute(100, c.key)).on("GET /{id}", "POST /{id}", "PUT /{id}")
			for framework := range frameworks {
				s := a.build(t, framework, nil)
				for _, text := range c.requests {
					_, sent, _ := strings.Cut(text, "\n\n")
					if w := s.do(text); w.Code != http.StatusOK || w.Body.String() != sent {
						t.Errorf("%s, %.80q: %d, %.200s", framework, text, w.Code, w.Body)
					}
				}
			}
		})
	}
}

func TestBodyOverridesAParameterOnlyOnEcho(t *testing.T) {
	for framework, want := range map[string]string{"echo": "400 400", "echo5": "400 400", "gin": "200 200", "chi": "200 200"} {
		s := everywhere(perMinute(9, core.ByParam("id"))).on("POST /{id}").build(t, framework, nil)
		s.expect(want, "POST /7"+asJSON+`{"ID":9}`, "POST /7"+asForm+"id=9")
	}
}

// An endless is a body that is never stored. It counts what has been read of it.
type endless struct{ read int64 }

func (e *endless) Read(p []byte) (int, error) {
	clear(p)
	e.read += int64(len(p))
	return len(p), nil
}

func TestLargeUploadIsCheckedAsItIsRead(t *testing.T) {
	for _, size := range bulk.Size([]int64{5 << 20, 50 << 20}, []int64{5 << 20}) {
		for framework := range frameworks {
			for field, wantErr := range map[string]bool{"decoy": false, "victim": true} {
				file, failed := new(endless), false
				s := everywhere(perMinute(9, core.ByQuery("key"))).on("POST /").serving(func(_ http.ResponseWriter, r *http.Request) {
					equal(t, "read before the handler", file.read, 0)
					_, err := io.Copy(io.Discard, r.Body)
					failed = err != nil
				}).build(t, framework, nil)
				r := newRequest("POST /?key=decoy" + asMultipart)
				r.ContentLength, r.Body = -1, io.NopCloser(io.MultiReader(
					strings.NewReader(formPart(`name="f"; filename="a"`, "")), io.LimitReader(file, size), strings.NewReader("\r\n"+formPart(`name="key"`, field)+"--b--\r\n")))
				if bytes := allocated(func() { s.ServeHTTP(httptest.NewRecorder(), r) }); bytes > 1<<20 || failed != wantErr {
					t.Errorf("%s, %s after %d bytes: allocated %d, and the read failed: %t", framework, field, size, bytes, failed)
				}
			}
		}
	}
}

func TestShadowRuleFailsNoRead(t *testing.T) {
	rule := perMinute(9, core.ByQuery("key"))
	rule.Shadow = true
	everywhere(rule).on("POST /").run(t, func(t *testing.T, s site) {
		form := "a=" + overPeek + "&key=other"
		equal(t, "read whole", s.do("POST /?key=a"+asForm+form).Body.String() == form, true)
	})
}
