package replay

import (
	"hash/maphash"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// A browser makes dozens of requests for one page. Where most clients are feeds and crawlers,
// that looks like an outlier, so page views are recognised and no suggestion refuses one.
const (
	// A visit is one client's requests in this long.
	visitLength = int64(time.Minute / time.Microsecond)
	// A visit that is over in this long is a page view, whatever it has fetched.
	burstLength = int64(5 * time.Second / time.Microsecond)
	maxPageView = 500 // files
)

// assets are the extensions of the files that a page loads.
var assets = strings.Fields(".css .js .mjs .map .png .jpg .jpeg .gif .svg .ico .webp .avif .woff .woff2 .ttf .otf .eot .wasm")

// A visit is a client's latest requests.
type visit struct {
	start, last      int64
	requests, assets int32
	files            []uint32 // hashes of the different paths that it has fetched
	need             int64    // the highest count that any of its requests has needed
}

var fileSeed = maphash.MakeSeed()

func (v *visit) add(u *use, need int64) {
	if v.requests == 0 {
		v.start = u.now
	}
	v.last, v.requests, v.need = u.now, v.requests+1, max(v.need, need)
	if !u.isGet || u.status >= http.StatusBadRequest || len(v.files) > maxPageView {
		return
	}
	if file := uint32(maphash.String(fileSeed, u.path)); !slices.Contains(v.files, file) {
		v.files = append(v.files, file)
		if slices.Contains(assets, strings.ToLower(path.Ext(u.path))) {
			v.assets++
		}
	}
}

// isPageView reports whether the visit has fetched a page's assets, or different files in one burst.
func (v *visit) isPageView() bool {
	files := len(v.files)
	return files > 1 && files <= maxPageView && (2*int(v.assets) >= files || v.last-v.start <= burstLength && 10*files >= 9*int(v.requests))
}

// endVisit raises the count that a page view needs, if the client's visit was one.
func (d *demand) endVisit(n *need) {
	if v := &n.visit; v.need > d.pageView && v.isPageView() {
		// The client's earlier requests are no part of the view. Each file may be fetched twice, or be missing.
		alone, need := d.scale.newMeter(), int64(0)
		for range len(v.files) + min(int(v.requests)-len(v.files), len(v.files)) {
			need = max(need, alone.add(v.start, true))
		}
		d.pageView = max(d.pageView, min(need, v.need))
	}
	n.visit = visit{}
}
