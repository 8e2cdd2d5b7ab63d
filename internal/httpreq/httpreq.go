// Package httpreq has what the core and the adapters must agree on about an HTTP
// request that other middleware changes.
package httpreq

import "net/http"

// PostOverrides are the methods that middleware commonly lets a POST ask for. Callers must not change the slice.
var PostOverrides = []string{http.MethodPut, http.MethodPatch, http.MethodDelete}

// KeepMultipartForm gives outer the multipart form that has been parsed in inner, a copy
// of it. net/http removes a form's temporary files only if it finds them in its own request.
func KeepMultipartForm(outer, inner *http.Request) {
	if inner.MultipartForm != nil && inner.MultipartForm != outer.MultipartForm {
		outer.MultipartForm = inner.MultipartForm
	}
}
