package main

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echo5limit"
)

func init() {
	routers["echo5limit"] = func(limiter *core.Limiter) http.Handler {
		e := echo.New()
		e.GET("/", func(*echo.Context) error { return nil }, echo5limit.New(limiter, once))
		return e
	}
}
