package web

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api"
)

func FuzzOnlyTheRoleThatANodeHasIsHealthy(f *testing.F) {
	healthy := map[string]bool{"/health/web/active": true, "/health/db/standby": true, "/health/agent/active": true, "/health/agent@b/active": true}
	for path := range healthy {
		f.Add(path)
	}
	for _, seed := range []string{"/health/db/active", "/health/agent@a/active", "/health/web@b/active", "/health//active", "/health/web/active/", "/health/../status"} {
		f.Add(seed)
	}
	d := &daemon{view: api.View{Node: "b"}, serving: map[string]api.Serving{"web": {Active: true}, "db": {Standby: true}, "agent@b": {Active: true}}}
	f.Fuzz(func(t *testing.T, path string) {
		if !strings.HasPrefix(path, "/health/") {
			return
		}
		answer := httptest.NewRecorder()
		newHandler(d).ServeHTTP(answer, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}})
		if (answer.Code == http.StatusOK) != healthy[path] {
			t.Errorf("%q: %d %s", path, answer.Code, answer.Body)
		}
	})
}
