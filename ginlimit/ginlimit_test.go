package ginlimit_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/internal/adaptertest"
)

func init() { gin.SetMode(gin.TestMode) }

func TestRefusalAbortsAndIsRecorded(t *testing.T) {
	router, handled, recorded := gin.New(), 0, 0
	router.Use(func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			if _, ok := errors.AsType[*core.RefusedError](c.Errors.Last()); ok {
				recorded++
			}
		}
	})
	router.GET("/", ginlimit.New(adaptertest.Limiter(t), adaptertest.Once), func(*gin.Context) { handled++ })
	if adaptertest.Expect(t, router, "200 429", "/", "/"); handled != 1 || recorded != 1 {
		t.Errorf("%d handled, %d recorded", handled, recorded)
	}
}

func TestHandleContextChargesOnce(t *testing.T) {
	router := gin.New()
	router.Use(ginlimit.New(adaptertest.Limiter(t), adaptertest.Once))
	router.GET("/new", func(*gin.Context) {})
	router.GET("/old", func(c *gin.Context) {
		c.Request.URL.Path = "/new"
		router.HandleContext(c)
	})
	adaptertest.Expect(t, router, "200 429", "/old", "/old")
}

func TestKeysReadGinsContext(t *testing.T) {
	for _, key := range []core.Key{
		ginlimit.Key(func(c *gin.Context) string { return c.GetString("user") }),
		core.KeyFunc(func(r *core.Request) string { return fmt.Sprint(r.Value("user")) }),
	} {
		rule, limiter, router := adaptertest.Once, adaptertest.Limiter(t), gin.New()
		rule.Key = key
		router.Use(func(c *gin.Context) { c.Set("user", c.Query("u")) }, ginlimit.New(limiter, rule))
		router.GET("/", func(c *gin.Context) {
			if usage, err := limiter.Peek(c, "r", ginlimit.Request(c)); usage.Used != 1 {
				t.Errorf("peeked at %+v, %v", usage, err)
			}
		})
		adaptertest.Expect(t, router, "200 200 429", "/?u=a", "/?u=b", "/?u=a")
	}
}

func TestFailuresThatGinReportsIndirectly(t *testing.T) {
	for name, handler := range map[string]gin.HandlerFunc{
		"an error for outer middleware": func(c *gin.Context) { _ = c.Error(errors.New("wrong password")) },
		"an outcome on Gin's context":   func(c *gin.Context) { core.Outcome(c, http.StatusUnauthorized) },
	} {
		t.Run(name, func(t *testing.T) {
			rule, router := adaptertest.Once, gin.New()
			rule.Refund, rule.Ban = core.Succeeded, 24*time.Hour
			router.Use(func(c *gin.Context) {
				if c.Next(); !c.Writer.Written() {
					c.Status(http.StatusUnauthorized)
				}
			})
			limiter := adaptertest.Limiter(t)
			router.GET("/", ginlimit.New(limiter, rule), handler)
			adaptertest.Expect(t, router, "401 429", "/", "/")
			usage, err := limiter.Peek(t.Context(), "r", &core.Request{HTTP: httptest.NewRequest(http.MethodGet, "/", nil)})
			if usage.BannedUntil.IsZero() {
				t.Errorf("no ban: %+v, %v", usage, err)
			}
		})
	}
}

func TestBadRulePanics(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, `rule "r": Limit`) {
			t.Errorf("got %s", got)
		}
	}()
	ginlimit.New(adaptertest.Limiter(t), core.Rule{Name: "r"})
}

func TestErrorUnderAnOuterSlot(t *testing.T) {
	for status, want := range map[int]string{0: "200 200", http.StatusNoContent: "204 204", http.StatusUnauthorized: "401 429"} {
		rule, limiter, router := adaptertest.Once, adaptertest.Limiter(t), gin.New()
		rule.Refund = core.Succeeded
		router.Use(func(c *gin.Context) {
			if c.Next(); !c.Writer.Written() {
				c.Status(status)
			}
		}, ginlimit.New(limiter, core.Rule{Name: "slots", Limit: core.Concurrency(1)}), ginlimit.New(limiter, rule))
		router.GET("/", func(c *gin.Context) { _ = c.Error(errors.New("for the middleware")) })
		adaptertest.Expect(t, router, want, "/", "/")
	}
}

// An opaque writer hides what is beneath it, as a compressor's does.
type opaque struct{ gin.ResponseWriter }

func TestTimeoutHoldsWhateverBecomesOfGinsWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		router := gin.New()
		router.Use(func(c *gin.Context) {
			c.Writer = opaque{c.Writer}
			if c.Next(); c.Writer.Status() != http.StatusServiceUnavailable || c.Request.Context().Value(key{}) == nil {
				t.Errorf("outer middleware sees status %d and value %v", c.Writer.Status(), c.Request.Context().Value(key{}))
			}
		}, ginlimit.New(adaptertest.Limiter(t), core.Rule{Name: "r", Limit: core.Unlimited(), Timeout: time.Second}))
		slow := func(c *gin.Context) {
			c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), key{}, true))
			time.Sleep(time.Second)
			c.Copy().Set("at the same time as", "the answer")
			c.String(http.StatusOK, "late")
		}
		router.GET("/slow", slow)
		router.GET("/new", slow)
		router.GET("/old", func(c *gin.Context) {
			c.Request.URL.Path = "/new"
			router.HandleContext(c)
		})
		for _, target := range []string{"/slow", "/old"} {
			w := httptest.NewRecorder()
			router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
			if w.Code != http.StatusServiceUnavailable || !json.Valid(w.Body.Bytes()) {
				t.Errorf("%s: got %d %s", target, w.Code, w.Body)
			}
		}
	})
}

func TestStreamUnderStackedRules(t *testing.T) {
	limiter, router := adaptertest.Limiter(t), gin.New()
	router.Use(
		ginlimit.New(limiter, core.Rule{Name: "slots", Limit: core.Concurrency(1), Timeout: time.Hour}),
		ginlimit.New(limiter, core.Rule{Name: "bytes", Limit: core.Bandwidth(1e6, time.Second)}),
	)
	router.GET("/", func(c *gin.Context) {
		c.Stream(func(io.Writer) bool {
			c.SSEvent("", "hi")
			return false
		})
	})
	server := httptest.NewServer(router)
	defer server.Close()
	res, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if body, err := io.ReadAll(res.Body); string(body) != "data:hi\n\n" {
		t.Errorf("got %q, %v", body, err)
	}
}
