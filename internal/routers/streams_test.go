package routers

import (
	"bufio"
	"context"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/core"
)

var protocols = map[string]func(*httptest.Server){
	"HTTP1": (*httptest.Server).Start,
	"HTTP2": func(s *httptest.Server) {
		s.EnableHTTP2 = true
		s.StartTLS()
	},
}

// kinds has a rule of each kind that changes how a handler is run, and all of them together.
var kinds = func() map[string][]core.Rule {
	all := []core.Rule{
		{Name: "plain", Limit: core.TokenBucket(100, time.Second)},
		{Name: "refund", Limit: core.SlidingWindow(100, time.Second), Refund: core.Succeeded},
		{Name: "timeout", Limit: core.Unlimited(), Timeout: time.Minute},
		{Name: "bandwidth", Limit: core.Bandwidth(1e9, time.Second)},
		{Name: "upload", Limit: core.Bandwidth(1e9, time.Second).Upload()},
	}
	slots := core.Rule{Name: "slots", Limit: core.Concurrency(1)}
	kinds := map[string][]core.Rule{"all": append([]core.Rule{slots}, all...)}
	for _, rule := range all {
		kinds[rule.Name] = []core.Rule{slots, rule}
	}
	return kinds
}()

func get(t *testing.T, server *httptest.Server) *http.Response {
	t.Helper()
	res, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = res.Body.Close() })
	return res
}

func (s site) slots() int64 { return s.limiter.Stats().Rules[0].Slots }

// awaitFreeSlot waits for the server's side of something that the client has ended. The count of
// slots falls just before the store frees the slot, so it also waits for the middleware to return.
func (s site) awaitFreeSlot() {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); s.slots() != 0 || s.serving.Load() != 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("the slot is still held")
		}
	}
}

func TestServerSentEvents(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		rc := http.NewResponseController(w)
		if err := rc.SetWriteDeadline(time.Time{}); err != nil {
			t.Error(err)
		}
		_, _ = io.Copy(w, io.MultiReader(strings.NewReader("data: 1\n")))
		w.(http.Flusher).Flush()
		_, _ = io.WriteString(w, "data: 2\n")
		if err := rc.Flush(); err != nil {
			t.Error(err)
		}
		<-r.Context().Done()
	}
	for kind, rules := range kinds {
		for protocol, start := range protocols {
			t.Run(kind+"/"+protocol, func(t *testing.T) {
				everywhere(rules...).serving(handler).listen(t, start, func(t *testing.T, s site, server *httptest.Server) {
					for range 2 {
						res := get(t, server)
						events, err := io.ReadAll(io.LimitReader(res.Body, 16))
						if string(events) != "data: 1\ndata: 2\n" {
							t.Errorf("got %q, %v", events, err)
						}
						equal(t, "during the stream", get(t, server).StatusCode, http.StatusTooManyRequests)
						_ = res.Body.Close()
						s.awaitFreeSlot()
					}
				})
			})
		}
	}
}

func TestWebSocketHoldsItsSlotAfterTheHandler(t *testing.T) {
	accepted, returned := make(chan *websocket.Conn, 1), make(chan struct{}, 2)
	start := func(server *httptest.Server) {
		inner := server.Config.Handler
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inner.ServeHTTP(w, r)
			returned <- struct{}{}
		})
		server.Start()
	}
	for kind, rules := range kinds {
		t.Run(kind, func(t *testing.T) {
			everywhere(rules...).serving(func(w http.ResponseWriter, r *http.Request) {
				conn, err := websocket.Accept(w, r, nil)
				if err != nil {
					t.Error(err)
				}
				accepted <- conn
			}).listen(t, start, func(t *testing.T, s site, server *httptest.Server) {
				client, _, err := websocket.Dial(t.Context(), server.URL, nil)
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = client.CloseNow() }()
				conn := <-accepted
				<-returned
				equal(t, "writing", conn.Write(context.Background(), websocket.MessageText, []byte("hi")), nil)
				_, message, _ := client.Read(t.Context())
				equal(t, "message", string(message), "hi")
				equal(t, "while it is open", get(t, server).StatusCode, http.StatusTooManyRequests)
				<-returned
				_ = conn.CloseNow()
				equal(t, "slots once it is closed", s.slots(), 0)
			})
		})
	}
}

func TestClientGetsTheTimeoutWhileTheHandlerRuns(t *testing.T) {
	finish := make(chan struct{})
	a := everywhere(core.Rule{Name: "slots", Limit: core.Concurrency(1), Timeout: 20 * time.Millisecond}).serving(func(http.ResponseWriter, *http.Request) { <-finish })
	for protocol, start := range protocols {
		t.Run(protocol, func(t *testing.T) {
			a.listen(t, start, func(t *testing.T, s site, server *httptest.Server) {
				res := get(t, server)
				var body io.Reader = res.Body
				if res.ProtoMajor == 2 { // net/http ends a stream only when its handler returns
					body = io.LimitReader(body, res.ContentLength)
				}
				text, err := io.ReadAll(body)
				if res.StatusCode != http.StatusServiceUnavailable || err != nil || !strings.HasSuffix(string(text), `"rule":"slots"}`+"\n") {
					t.Errorf("got %d, %q, %v", res.StatusCode, text, err)
				}
				equal(t, "while the handler runs", get(t, server).StatusCode, http.StatusTooManyRequests)
				finish <- struct{}{}
				s.awaitFreeSlot()
			})
		})
	}
}

func TestTimeoutBreaksAResponseThatHasBegun(t *testing.T) {
	a := everywhere(core.Rule{Name: "r", Limit: core.Unlimited(), Timeout: 200 * time.Millisecond}).serving(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "part")
		<-r.Context().Done()
	})
	for protocol, start := range protocols {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			a.listen(t, start, func(t *testing.T, _ site, server *httptest.Server) {
				res := get(t, server)
				for try := 0; res.StatusCode == http.StatusServiceUnavailable && try < 10; try++ {
					res = get(t, server) // the machine was too busy for the handler to begin in time
				}
				if text, err := io.ReadAll(res.Body); string(text) != "part" || err == nil {
					t.Errorf("got %q, %v; want a part and an error", text, err)
				}
			})
		})
	}
}

// A pipeListener serves one end of a pipe, whose deadlines follow a bubble's clock.
type pipeListener struct {
	net.Listener
	conns chan net.Conn
}

func (l pipeListener) Close() error { close(l.conns); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestPacingTripsNoServerTimeout(t *testing.T) {
	const size = 110_000
	everywhere(
		core.Rule{Name: "down", Limit: core.Bandwidth(10_000, time.Second), Key: core.Global()},
		core.Rule{Name: "up", Limit: core.Bandwidth(10_000, time.Second).Upload(), Key: core.Global()},
	).on("POST /").serving(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}).run(t, func(t *testing.T, s site) {
		server := &http.Server{Handler: s, ReadTimeout: time.Second, WriteTimeout: time.Second}
		client, conn := net.Pipe()
		listener := pipeListener{conns: make(chan net.Conn, 1)}
		listener.conns <- conn
		go func() { _ = server.Serve(listener) }()
		defer server.Close()

		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
		equal(t, "sending", r.Write(client), nil)
		res, err := http.ReadResponse(bufio.NewReader(client), r)
		if err != nil {
			t.Fatal(err)
		}
		n, err := io.Copy(io.Discard, res.Body)
		if n != size || err != nil {
			t.Errorf("got %d bytes, %v", n, err)
		}
	})
}

func TestUploadedFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	files := func() int {
		entries, _ := os.ReadDir(dir)
		return len(entries)
	}
	for name, rules := range kinds {
		for _, framework := range []string{"gin", "echo", "echo5"} { // Chi itself hides the form from net/http
			r, body := newRequest("POST /"), new(strings.Builder)
			form := multipart.NewWriter(body)
			file, _ := form.CreateFormFile("f", "f.txt")
			_, _ = io.WriteString(file, "content")
			_ = form.Close()
			r.Body = io.NopCloser(strings.NewReader(body.String()))
			r.Header.Set("Content-Type", form.FormDataContentType())

			app{global: [][]core.Rule{rules, {perMinute(9, core.ByIP())}}}.on("POST /").
				serving(func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseMultipartForm(0) }).
				build(t, framework, nil).ServeHTTP(httptest.NewRecorder(), r)
			if files() != 1 || r.MultipartForm == nil || r.MultipartForm.RemoveAll() != nil || files() != 0 {
				t.Fatalf("%s, %s: the server's request does not lead to the file", framework, name)
			}
		}
	}
}
