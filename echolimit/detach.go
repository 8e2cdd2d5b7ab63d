package echolimit

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/echobase"
)

func (a *adapter) Detach(r *http.Request) *core.Request {
	routed, c := a.routed(r), a.c.Echo().NewContext(r, nil)
	c.SetPath(routed.Path())
	c.SetParamNames(slices.Clone(routed.ParamNames())...)
	c.SetParamValues(routed.ParamValues()...)
	for _, name := range valueNames(reflect.ValueOf(a.c)) {
		c.Set(name, a.c.Get(name))
	}
	return Request(c)
}

// valueNames lists what has been Set in a context, or in the one that it embeds.
func valueNames(c reflect.Value) (names []string) {
	for c.Kind() == reflect.Pointer || c.Kind() == reflect.Interface {
		c = c.Elem()
	}
	if c.Kind() != reflect.Struct {
		return nil
	}
	if c.Type().PkgPath() == reflect.TypeFor[echo.Map]().PkgPath() {
		return echobase.ValueNames[echo.Map](c)
	}
	for field, value := range c.Fields() {
		if field.Anonymous && field.Type.Implements(reflect.TypeFor[echo.Context]()) {
			names = append(names, valueNames(value)...)
		}
	}
	return names
}
