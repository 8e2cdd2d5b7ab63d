package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	echo5 "github.com/labstack/echo/v5"
	echo5middleware "github.com/labstack/echo/v5/middleware"
)

func loginStatus(r *http.Request) int {
	if r.URL.Query().Has("ok") {
		return http.StatusOK
	}
	return http.StatusUnauthorized
}

func ginService(colour bool) func(io.Writer) http.Handler {
	return func(w io.Writer) http.Handler {
		gin.DefaultWriter = w // which gets the debug lines too
		if gin.DisableConsoleColor(); colour {
			gin.ForceConsoleColor()
		}
		r := gin.Default()
		r.POST("/login", func(c *gin.Context) {
			_ = c.Error(errors.New("a line of its own"))
			c.Status(loginStatus(c.Request))
		})
		return r
	}
}

func chiService(fancy bool) func(io.Writer) http.Handler {
	return func(w io.Writer) http.Handler {
		r := chi.NewRouter()
		if chimiddleware.IsTTY = fancy; fancy {
			r.Use(chimiddleware.RequestID)
		}
		r.Use(chimiddleware.RequestLogger(&chimiddleware.DefaultLogFormatter{Logger: log.New(w, "", log.LstdFlags)}))
		r.Post("/login", func(w http.ResponseWriter, r *http.Request) {
			if status := loginStatus(r); status != http.StatusOK {
				w.WriteHeader(status)
			}
		})
		return r
	}
}

func echoService(w io.Writer) http.Handler {
	e := echo.New()
	e.Use(echomiddleware.LoggerWithConfig(echomiddleware.LoggerConfig{Output: w})) //nolint:staticcheck,nolintlint // later versions deprecate it
	e.POST("/login", func(c echo.Context) error { return c.NoContent(loginStatus(c.Request())) })
	return e
}

func echo5Service(logger func(io.Writer) *slog.Logger) func(io.Writer) http.Handler {
	return func(w io.Writer) http.Handler {
		e := echo5.New()
		e.Logger = logger(w)
		e.Use(echo5middleware.RequestLogger())
		e.POST("/login", func(c *echo5.Context) error {
			e.Logger.Info("checking a password", "path", c.Path(), "ip", c.RealIP())
			if loginStatus(c.Request()) != http.StatusOK {
				return echo5.ErrUnauthorized
			}
			return c.NoContent(http.StatusOK)
		})
		return e
	}
}

func TestRealLoggers(t *testing.T) {
	defer log.SetOutput(log.Writer())
	policy := write(t, "limits.yaml", `rules: [{name: login, routes: [POST /login], limit: 2/1h, refund: [2xx]}]`)
	for _, c := range []struct {
		format  string
		colour  bool
		service func(io.Writer) http.Handler
	}{
		{"Gin", false, ginService(false)},
		{"Gin", true, ginService(true)},
		{"Chi", false, chiService(false)},
		{"Chi", true, chiService(true)},
		{"JSON", false, echoService},
		{"JSON", false, echo5Service(func(w io.Writer) *slog.Logger { return slog.New(slog.NewJSONHandler(w, nil)) })},
		{"key=value", false, echo5Service(func(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) })},
		// This is also what Echo v4's RequestLogger writes.
		{"key=value", false, echo5Service(func(w io.Writer) *slog.Logger {
			log.SetOutput(w)
			return slog.Default()
		})},
	} {
		var out bytes.Buffer
		service := c.service(&out)
		for i, target := range strings.Fields("/login?ok /login /login /login /login /login") {
			r := httptest.NewRequest(http.MethodPost, target, nil)
			if r.RemoteAddr = fmt.Sprintf("[2001:db8::%d]:4000", i+1); i == 3 {
				r.RemoteAddr = "192.0.2.1:4000"
			}
			r.Header.Set("User-Agent", `a "b" remote_ip=192.0.2.9 [c] `)
			r.Header.Set("X-Request-Id", `x] "GET http://a/ HTTP/1.1" from 192.0.2.9:1 - 200 0B in 1s [y`)
			service.ServeHTTP(httptest.NewRecorder(), r)
		}
		if strings.Contains(out.String(), "\x1b[") != c.colour {
			t.Errorf("%s: colour is not %t in %q", c.format, c.colour, &out)
		}
		wantAll(t, succeed(t, out.String(), "replay", policy)+"from:\n"+out.String(),
			"format    "+c.format, "requests  6\n", "refused   2 (", "1 of 2 (", "2  ip=2001:db8::/64")
	}
}
