package echolimit

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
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
//
// Echo has no method that copies a context or lists its values, and a socket's
// rules may ask for any of them after the context has been recycled. So this reads
// the private map, under the private lock that Set takes.
func valueNames(c reflect.Value) (names []string) {
	for c.Kind() == reflect.Pointer || c.Kind() == reflect.Interface {
		c = c.Elem()
	}
	if c.Kind() != reflect.Struct {
		return nil
	}
	if c.Type().PkgPath() == reflect.TypeFor[echo.Map]().PkgPath() {
		return ownNames(c)
	}
	for field, value := range c.Fields() {
		if field.Anonymous && field.Type.Implements(reflect.TypeFor[echo.Context]()) {
			names = append(names, valueNames(value)...)
		}
	}
	return names
}

// ownNames is valueNames for Echo's own context.
func ownNames(c reflect.Value) []string {
	lock := private[sync.RWMutex](c, "lock")
	lock.RLock()
	defer lock.RUnlock()
	return slices.Collect(maps.Keys(*private[echo.Map](c, "store")))
}

func private[T any](c reflect.Value, name string) *T {
	field := c.FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		panic("echolimit: this version of Echo keeps its values elsewhere; update Sluice")
	}
	return (*T)(field.Addr().UnsafePointer())
}
